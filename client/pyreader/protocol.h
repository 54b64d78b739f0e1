/* What pmuctl and its reader say to each other. The reader is a fork of pmuctl that parses other processes' memory, and
 * so gives up root's rights first. pmuctl opens what needs rights, and hands it over. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define MAX_OFFERED_IMAGES 4

/* A process that may be Python. It replaces any earlier offer of that pid. */
typedef struct {
    pid_t pid;
    bool fresh;                          /* It has only just begun, so all its CPU time belongs in the profile. */
    bool named_python;                   /* One of the images is, by its name. */
    uint64_t images[MAX_OFFERED_IMAGES]; /* Where its program and libpython start; then zeros. */
} ReaderOffer;

/* The descriptors that come with an offer, unless it has no images. */
enum {
    OFFER_MEMORY,
    OFFER_THREADS,
    OFFER_DESCRIPTORS
};

typedef enum {
    READER_TOOK,     /* It is Python, even if it cannot be read, so do not offer it again. */
    READER_WAITS_ON, /* Answered with a uint64_t: the futex on which the thread sleeps, or 0. */
    READER_LEFT,     /* It has exited or executed another program. */
} ReaderMessageKind;

typedef struct {
    ReaderMessageKind kind;
    pid_t pid, tid;
} ReaderMessage;

typedef struct {
    int offers;   /* Packets of ReaderOffer. The reader ends when this is closed. */
    int messages; /* Packets of ReaderMessage, and their answers. */
    int results;  /* JSON objects, each ended by a NUL: parameters of AddProfile, {"pid", "problem"}, and last {}. */
} ReaderSockets;
