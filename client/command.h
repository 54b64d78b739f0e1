/* A command is described once, beside its handler. Dispatch, argument checks and help all read this. */
#pragma once

#include "lib/option.h"
#include "lib/registry.h"

/* What a command needs if the service is absent or refuses the user, or --db is given. */
typedef enum {
    PRIVATE_NEVER,    /* It needs the service. */
    PRIVATE_NO_STORE, /* A private pmud, with no store. */
    PRIVATE_READS,    /* A private pmud that reads --db or the user's own store. */
    PRIVATE_WRITES,   /* One that changes it. */
    PRIVATE_RECORDS,  /* One that records in it, and makes it if need be. */
    PRIVATE_SCRATCH,  /* One with a temporary store. */
} PrivateUse;

typedef struct Client Client;

typedef struct {
    json_t *options; /* By option name; absent if not given. */
    char **arguments;
    int argument_count;
    bool json;
    Client *client;
} Invocation;

typedef struct {
    const char *name;
    const char *usage;           /* Its arguments. */
    const char *summary;         /* NULL hides the command from the help. */
    const char *examples;        /* Lines for the help. */
    void (*print_details)(void); /* Optional: more help, before the options. */
    int min_arguments, max_arguments;
    /* Lists of options. If two have one name, the first wins. One with no help is refused, which hides a later one. */
    const Option *options[5];
    /* Its arguments are another program's, so its own options end at the first argument, and it fails with 125. */
    bool wraps_command;
    bool exports; /* It writes for other programs, even to a terminal. */
    PrivateUse private_use;
    /* Returns the exit status, or a negative code with the error filled in. */
    int (*run)(const Invocation *invocation, Error *error);
} Command;

DECLARE_REGISTRY(Command, pmuctl_commands);
#define REGISTER_COMMAND(command) REGISTER(pmuctl_commands, command)

extern const Option global_options[];
/* Goes before spec_options, for a command that stores nothing and so takes no profile. */
extern const Option without_profile[];

int command_find(const char *name, const Command **ret, Error *error);

#define COMMAND_OPTION_LISTS (LENGTH_OF(((Command *)NULL)->options) + 2)
/* The lists of a command, which may be NULL, then the global options, then NULL. */
void command_option_lists(const Command *command, const Option *lists[COMMAND_OPTION_LISTS]);

bool command_has_option(const Command *command, const char *name);

/* $PMUD_SOCKET, or NULL. */
const char *inherited_socket(void);
/* The session that this argument names, else $PMUD_SESSION, else NULL for the daemon to choose. */
const char *invocation_session(const Invocation *invocation, int argument);
/* Prints each string of the array to standard error, as something that the user should know. */
void print_notes(const json_t *notes);
/* For a note that may come many times, as with each scan of a view in a join. */
void print_note_once(const char *text);
