/* Where /proc shows a process's mappings and root folder. */
#pragma once

#include <sys/types.h>

/* An O_PATH descriptor of /proc/PID, or of another thread's folder if the first thread has exited, since that one then
 * shows neither. -1 if the process has ended, or is not pmud's to look into. */
int proc_folder_open(pid_t pid);
/* An O_PATH descriptor of what an entry there leads to, or -1. */
int proc_folder_follow(int folder, const char *entry);
