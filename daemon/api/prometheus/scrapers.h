/* Tells Prometheus servers apart, so that each can be shown a new counter from 0. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/clock.h"

#define MAX_SCRAPERS 32
/* Prometheus itself takes a series for ended after this long without a sample. */
#define MAX_SCRAPE_INTERVAL_NS (5 * NS_PER_MINUTE)

/* A bit for each slot of Scrapers. */
typedef uint32_t ScraperSet;

/* The servers that scrape now. */
typedef struct {
    ScraperSet all;
    int64_t longest_interval_ns; /* Between the last two scrapes of one. */
} ActiveScrapers;

/* Who asks for a page. */
typedef struct {
    ScraperSet self; /* Empty for a client that is no Prometheus server, such as curl. */
    bool is_new;     /* Nothing is known of the samples that it has. */
    ActiveScrapers active;
} PageReader;

typedef struct {
    char *origin;           /* NULL while the slot is free. */
    const void *connection; /* NULL once that has closed. */
    int64_t last_ns, interval_ns;
} ScraperSlot;

/* All zero is empty. */
typedef struct {
    ScraperSlot slots[MAX_SCRAPERS];
} Scrapers;

/* Notes a scrape. `origin` is what a server keeps when it reconnects, or NULL for a client that is no server. Only the
 * address of `connection` is used. The time is monotonic. */
PageReader scrapers_identify(Scrapers *scrapers, const void *connection, const char *origin, int64_t now_ns);
void scrapers_disconnect(Scrapers *scrapers, const void *connection);
void scrapers_done(Scrapers *scrapers);
