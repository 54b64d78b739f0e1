#include "api/socket.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "api/peer.h"
#include "lib/file.h"
#include "lib/log.h"
#include "proto/terms.h"
#include "proto/varlink.h"

int socket_from_systemd(Error *error)
{
    /* The store's thread runs by now, and may read the environment. No child inherits it. */
    int count = sd_listen_fds(/* unset_environment */ false);
    if (count == 0)
        return -ENOENT;
    if (count != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, /* listening */ true, NULL, 0) <= 0)
        return error_set(error, -EINVAL, "systemd must pass one listening Unix stream socket");
    return SD_LISTEN_FDS_START;
}

static int remove_stale(const char *path, Error *error)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, -EEXIST, "%s exists and is not a socket", path);
    SCOPED(close) int probe = varlink_connect(path, NULL);
    if (probe >= 0)
        return error_set(error, -EADDRINUSE, "another pmud is already listening on %s", path);
    unlink(path);
    return 0;
}

int socket_listen(const char *path, Error *error)
{
    struct sockaddr_un address;
    int length = varlink_address(path, &address, error);
    int r = length < 0 ? length : remove_stale(path, error);
    if (r < 0)
        return r;
    directory_create_for(path, 0755);

    SCOPED(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_set(error, -errno, "cannot listen on %s: %m", path);
    gid_t group;
    bool shared = access_group_find(&group) && lchown(path, (uid_t)-1, group) == 0;
    if (!shared)
        log_debug("only its owner may use %s: there is no group '%s', or pmud cannot give it the socket", path,
                  ACCESS_GROUP);
    chmod(path, shared ? 0660 : 0600);
    return STEAL_FD(fd);
}
