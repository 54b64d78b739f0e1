/* What slowed one victim down, as far as that can be told without the other victims. */
#pragma once

#include "client/blame/contenders.h"

/* Of two steady users, the one with less than this share of the other's use is clearly the smaller. */
#define SMALLER_USE_SHARE 0.8

/* Fills in its place, its throttling, its own load and all its contenders. One that has contenders is left unexplained,
 * as they may be fellow victims. */
void cause_find(const Placement *placement, Victim *victim);

/* A task waits only while another runs. So those who used less CPU time than half of a wait cannot be its cause. */
bool cause_can_be(const Victim *victim, Signal signal, double cpus);
