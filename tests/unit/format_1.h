/* Stores of format 1 of any size, where tests/stores has only a small one. */
#pragma once

/* Writes what a closed store holds as format 1 would have. Each of its sessions must be stopped, and have one layout.
 */
void write_as_format_1(const char *from, const char *to);
