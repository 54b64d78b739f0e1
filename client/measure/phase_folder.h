/* --phase-dir: a phase lasts while a file of its name exists in a folder, and a pid in the file narrows it to that
 * process. Where several files name no process, the newest holds. */
#pragma once

#include "client/client.h"

typedef struct {
    const char *path; /* NULL if there is none; the functions then do nothing. */
    int fd;           /* Readable when phase_folder_follow() has work. */
    Client *client;
    const char *session;
    Strings plain, narrowed; /* The open phases without a pid, oldest first, and those with one. */
} PhaseFolder;

int phase_folder_open(const char *path, Client *client, PhaseFolder *ret, Error *error);
void phase_folder_done(PhaseFolder *folder);
DEFINE_SCOPED_VALUE(PhaseFolder, phase_folder_done)

/* At the start of a run: forgets what went before, and begins the phases whose files are there. */
void phase_folder_start(PhaseFolder *folder, const char *session);
void phase_folder_follow(PhaseFolder *folder);
