/* How each CPU has spent its time, from /proc/stat. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "host/kept_file.h"
#include "lib/array.h"

/* Cumulative, in steps of the kernel's clock tick for users, which is 10 ms. */
typedef struct {
    uint64_t busy_us;   /* Neither idle, waiting for I/O, nor stolen by a hypervisor. */
    uint64_t kernel_us; /* In system calls and interrupts. */
    uint64_t idle_us;   /* In the idle task, whether or not I/O was pending. */
    uint64_t steal_us;  /* Ready to run, while the hypervisor ran something else. */
    uint64_t irq_us;    /* In hard and soft interrupts. */
    bool known;
} CpuTime;

/* By CPU number. */
typedef ARRAY(CpuTime) CpuTimes;

/* Replaces what the array held. It ends after the last CPU that is online, and is empty if the file cannot be read. */
void cpu_times_read(KeptFile *file, CpuTimes *times);
