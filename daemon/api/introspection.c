/* org.varlink.service: how any varlink client learns what pmud answers. */
#include "api/call.h"
#include "proto/interface.h"

static int get_info(Call *call, Error *error)
{
    (void)error;
    return call_reply(call, json_pack("{ss ss ss ss s[ss]}", "vendor", PACKAGE_NAME, "product", PACKAGE_NAME, "version",
                                      PACKAGE_VERSION, "url", PACKAGE_URL, "interfaces", VARLINK_INTERFACE,
                                      "org.varlink.service"));
}

static int get_interface_description(Call *call, Error *error)
{
    (void)error;
    const char *name = json_get_string(call->parameters, "interface");
    const char *description = interface_description(name);
    if (!description)
        return call_reply_standard_error(call, "InterfaceNotFound", "interface", name);
    return call_reply(call, json_pack("{ss}", "description", description));
}

static const Method method_get_info = {.name = "org.varlink.service.GetInfo", .run = get_info};
static const Method method_describe = {.name = "org.varlink.service.GetInterfaceDescription",
                                       .run = get_interface_description};
REGISTER_METHOD(method_get_info);
REGISTER_METHOD(method_describe);
