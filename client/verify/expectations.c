/* The bounds follow from what a load does, and from what any CPU must do to run it. They are wide where CPUs differ,
 * but narrow enough to catch a counter that stays at 0 or counts ten times too much. */
#include "client/verify/expectations.h"

#include <fnmatch.h>
#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/text.h"

/* The other thread of the core and interrupts slow the loop down. */
#define MAX_CYCLES_PER_ADDITION 1.6
/* Slower than this it runs in an emulator, whose additions take no known number of cycles. */
#define MIN_ADDITIONS_PER_NS 0.4
#define MAX_GHZ 6
/* Of multiplexed counts. */
#define SCALING_ERROR 0.1
#define MAX_WIDTH 11
#define MB_PER_LINE (LINE_BYTES / 1e6)

#define ONE_IN_EACH_CYCLE 1.05
#define RATE EXPECT_PER_SECOND
#define ROUGH EXPECT_ROUGHLY

/* Of the accesses that should hit, so many may miss: the core's other thread and interrupts evict some. */
#define MAX_STRAY_MISSES 0.25
#define L1_MISSES                                                                                                      \
    "l1d.replacement mem_load_uops_retired.l1_miss L1-dcache-load-misses l1d_cache_refill "                            \
    "ls_any_fills_from_sys.all l1_data_cache_fills_all l2_cache_accesses_from_dc_misses"
#define L2_MISSES                                                                                                      \
    "l2_lines_in.all longest_lat_cache.reference cache-references l2d_cache_refill "                                   \
    "l2_cache_req_stat.ic_dc_miss_in_l2"
#define LLC_MISSES                                                                                                     \
    "mem_load*_retired.l3_miss longest_lat_cache.miss LLC-load-misses ll_cache_miss_rd *.dram_io_near "                \
    "*.mem_io_local *.ls_mabresp_lcl_dram"
#define READ_WALKS "dtlb_load_misses.* dTLB-load-misses dtlb_walk l2_dtlb_misses ls_l1_d_tlb_miss.*"
#define WRITE_WALKS "dtlb_store_misses.* dTLB-store-misses"
#define CODE_WALKS "itlb_misses.* iTLB-load-misses itlb_walk l2_itlb_misses bp_l1_tlb_miss_l2_tlb_miss.*"

const Expectation expectations[] = {
    /* Time and the kernel's work. A hypervisor's steal is in the clocks and not in the CPU time. */
    {"task-clock", LOAD_LOOP, BASIS_CPU_NS, 0.95, 1.2, 0},
    {"cpus_busy", LOAD_LOOP, BASIS_CPU_NS, 0.95e-9, 1.2e-9, RATE},
    {"cpu_utilization", LOAD_LOOP, BASIS_UTILIZATION, 0.85, 1.2, 0},
    {"ref-cycles msr/mperf/ msr/tsc/", LOAD_LOOP, BASIS_TSC_TICKS, 0.85, 1.2, 0},
    {"cpu.busy", LOAD_LOOP, BASIS_CPU_NS, 0.85e-3, 1.5e-3, 0},
    {"cpu.kernel", LOAD_KERNEL, BASIS_CPU_NS, 0.65e-3, 1.5e-3, 0},
    {"kernel_share", LOAD_LOOP, BASIS_ONE, 0, 20, 0},
    {"kernel_share", LOAD_KERNEL, BASIS_ONE, 70, 100.5, 0},
    {"cycles:k", LOAD_KERNEL, BASIS_CYCLES, 0.7, 1.01, 0},
    {"context-switches", LOAD_SLEEPS, BASIS_SWITCHES, 0.99, 1.05, 0},
    {"context_switch_rate", LOAD_SLEEPS, BASIS_SWITCHES, 0.99, 1.05, RATE},
    {"cpu-migrations", LOAD_MOVES, BASIS_STEPS, 0.99, 1.01, 0},
    {"cpu_migration_rate", LOAD_MOVES, BASIS_STEPS, 0.99, 1.01, RATE},
    {"page-faults", LOAD_FAULTS, BASIS_FAULTS, 0.99, 1.01, 0},
    {"page_fault_rate", LOAD_FAULTS, BASIS_FAULTS, 0.99, 1.01, RATE},
    {"major-faults", LOAD_MAJOR_FAULTS, BASIS_MAJOR_FAULTS, 0.99, 1.01, 0},
    {"major_fault_rate", LOAD_MAJOR_FAULTS, BASIS_MAJOR_FAULTS, 0.99, 1.01, RATE},

    /* Instructions and cycles. */
    {"instructions:u", LOAD_LOOP, BASIS_STEPS, 0.999 * LOOP_INSTRUCTIONS, 1.002 * LOOP_INSTRUCTIONS, 0},
    {"instructions", LOAD_LOOP, BASIS_STEPS, 0.999 * LOOP_INSTRUCTIONS, 1.15 * LOOP_INSTRUCTIONS, 0},
    {"cycles", LOAD_LOOP, BASIS_LOOP_CYCLES, 1, 1, 0},
    {"ipc", LOAD_LOOP, BASIS_LOOP_IPC, 1, 1.15, 0},
    {"cpi", LOAD_LOOP, BASIS_LOOP_CPI, 1 / 1.15, 1, 0},
    {"cpu_frequency", LOAD_LOOP, BASIS_LOOP_GHZ, 0.85, 1.05, 0},

    /* Half of the random branches are mispredicted. */
    {"branch-misses br_mis_pred_retired int_misc.clears_count", LOAD_BRANCHES, BASIS_STEPS, 0.4, 0.7, 0},
    {"br_mis_pred", LOAD_BRANCHES, BASIS_STEPS, 0.4, 2, 0},
    {"branch_mpki", LOAD_BRANCHES, BASIS_STEPS_PER_THOUSAND, 0.4, 0.7, 0},

    /* Each read of the chase misses every cache. Prefetchers and page walks add misses of their own. */
    {L1_MISSES " " L2_MISSES, LOAD_CHASE, BASIS_STEPS, 0.7, 6, 0},
    {"l1d_mpki l2_mpki", LOAD_CHASE, BASIS_STEPS_PER_THOUSAND, 0.7, 6, 0},
    {LLC_MISSES, LOAD_CHASE, BASIS_STEPS, 0.5, 4, 0},
    {"llc_mpki", LOAD_CHASE, BASIS_STEPS_PER_THOUSAND, 0.5, 4, 0},
    {"l2_pf_miss_l2_l3*", LOAD_READS, BASIS_STEPS, 0.1, 1.5, 0},
    {"l2_pf_miss_l2_hit_l3* *.dram_io_far *.mem_io_remote *.ls_mabresp_rmt_dram", LOAD_READS, BASIS_STEPS, 0, 1.5,
     ROUGH},

    {READ_WALKS, LOAD_READ_WALKS, BASIS_STEPS, 0.6, 3, 0},
    {WRITE_WALKS, LOAD_WRITE_WALKS, BASIS_STEPS, 0.6, 3, 0},
    {CODE_WALKS, LOAD_CODE_WALKS, BASIS_STEPS, 0.6, 5, 0},
    {"dtlb_mpki", LOAD_READ_WALKS, BASIS_STEPS_PER_THOUSAND, 0.6, 3, 0},
    {"itlb_mpki", LOAD_CODE_WALKS, BASIS_STEPS_PER_THOUSAND, 0.6, 5, 0},

    /* Those loads miss every level. These tell the levels apart. */
    {L1_MISSES, LOAD_L1_HITS, BASIS_STEPS, 0, MAX_STRAY_MISSES, EXPECT_FEW},
    {"l1d_mpki", LOAD_L1_HITS, BASIS_STEPS_PER_THOUSAND, 0, MAX_STRAY_MISSES, EXPECT_FEW},
    {L1_MISSES, LOAD_L2_HITS, BASIS_STEPS, MAX_STRAY_MISSES, 6, 0},
    {"l1d_mpki", LOAD_L2_HITS, BASIS_STEPS_PER_THOUSAND, MAX_STRAY_MISSES, 6, 0},
    {L2_MISSES " " LLC_MISSES, LOAD_L2_HITS, BASIS_STEPS, 0, MAX_STRAY_MISSES, EXPECT_FEW},
    {"l2_mpki llc_mpki", LOAD_L2_HITS, BASIS_STEPS_PER_THOUSAND, 0, MAX_STRAY_MISSES, EXPECT_FEW},
    {READ_WALKS, LOAD_READ_TLB_HITS, BASIS_STEPS, 0, MAX_STRAY_MISSES, EXPECT_FEW},
    {WRITE_WALKS, LOAD_WRITE_TLB_HITS, BASIS_STEPS, 0, MAX_STRAY_MISSES, EXPECT_FEW},
    {CODE_WALKS, LOAD_CODE_TLB_HITS, BASIS_STEPS, 0, MAX_STRAY_MISSES, EXPECT_FEW},
    {"dtlb_mpki", LOAD_READ_TLB_HITS, BASIS_STEPS_PER_THOUSAND, 0, MAX_STRAY_MISSES, EXPECT_FEW},
    {"itlb_mpki", LOAD_CODE_TLB_HITS, BASIS_STEPS_PER_THOUSAND, 0, MAX_STRAY_MISSES, EXPECT_FEW},

    /* Top-down. The loop fills one slot a cycle, of 2 to 10. */
    {LEVEL_1_SUM, LOAD_LOOP, BASIS_ONE, 85, 115, 0},
    {LEVEL_1_SUM, LOAD_BRANCHES, BASIS_ONE, 85, 115, 0},
    {LEVEL_1_SUM, LOAD_JUMPS, BASIS_ONE, 85, 115, 0},
    {LEVEL_1_SUM, LOAD_CHASE, BASIS_ONE, 85, 115, 0},
    {"retiring light_operations", LOAD_LOOP, BASIS_ONE, 6, 60, 0},
    {"core_bound", LOAD_LOOP, BASIS_ONE, 0, 95, ROUGH},
    {"frontend_bound", LOAD_JUMPS, BASIS_ONE, 30, 101, 0},
    {"fetch_latency", LOAD_JUMPS, BASIS_ONE, 15, 101, 0},
    {"fetch_bandwidth", LOAD_JUMPS, BASIS_ONE, 0, 85, ROUGH},
    {"bad_speculation", LOAD_BRANCHES, BASIS_ONE, 10, 95, 0},
    {"branch_mispredicts", LOAD_BRANCHES, BASIS_ONE, 8, 95, 0},
    {"machine_clears", LOAD_REWRITES, BASIS_ONE, 1, 101, 0},
    {"backend_bound", LOAD_CHASE, BASIS_ONE, 45, 101, 0},
    {"memory_bound", LOAD_CHASE, BASIS_ONE, 35, 101, 0},
    {"heavy_operations", LOAD_MICROCODE, BASIS_ONE, 2, 80, 0},
    {"smt_contention", LOAD_LOOP, BASIS_ONE, 0, 60, ROUGH},

    {"slots topdown.slots_p", LOAD_LOOP, BASIS_CYCLES, 2, MAX_WIDTH, 0},
    {"cpu_clk_unhalted.thread_p_any", LOAD_LOOP, BASIS_CYCLES, 0.95, 2.4, 0},
    {"topdown-retiring topdown_retiring.all_p uops_retired.*slots uops_issued.any ex_ret_ops de_src_op_disp.all "
     "op_retired op_spec",
     LOAD_LOOP, BASIS_STEPS, 0.85 * LOOP_INSTRUCTIONS, 1.25 * LOOP_INSTRUCTIONS, 0},
    {"uops_retired.macro_fused", LOAD_LOOP, BASIS_STEPS, 0.8, 2, 0},
    {"exe_activity.1_ports_util uops_executed.cycles_ge_1_uop_exec", LOAD_LOOP, BASIS_CYCLES, 0.3, ONE_IN_EACH_CYCLE,
     0},
    {"exe_activity.2_ports_util uops_executed.cycles_ge_[23]_*", LOAD_LOOP, BASIS_CYCLES, 0, ONE_IN_EACH_CYCLE, ROUGH},
    {"*.smt_contention topdown_be_bound.alloc_restrictions", LOAD_LOOP, BASIS_CYCLES, 0, MAX_WIDTH, ROUGH},

    {"topdown-fe-bound topdown_fe_bound.all_p idq_uops_not_delivered.core *.no_ops_from_frontend stall_slot_frontend",
     LOAD_JUMPS, BASIS_CYCLES, 1, MAX_WIDTH, 0},
    {"topdown-fetch-lat topdown_fe_bound.frontend_latency", LOAD_JUMPS, BASIS_CYCLES, 0.5, MAX_WIDTH, 0},
    {"*.cycles_0_uops_deliv.core *.no_ops_from_frontend.cycles stall_frontend rs_events.empty_cycles", LOAD_JUMPS,
     BASIS_CYCLES, 0.15, ONE_IN_EACH_CYCLE, 0},
    {"idq.mite_uops uops_decoded.dec0*", LOAD_JUMPS, BASIS_STEPS, 0.3, 8, 0},
    {"topdown_fe_bound.frontend_bandwidth int_misc.uop_dropping", LOAD_JUMPS, BASIS_CYCLES, 0, MAX_WIDTH, ROUGH},

    {"topdown-bad-spec topdown-br-mispredict topdown.br_mispredict_slots topdown_bad_speculation.all_p "
     "topdown_bad_speculation.mispredict",
     LOAD_BRANCHES, BASIS_CYCLES, 0.3, MAX_WIDTH, 0},
    {"int_misc.recovery_cycles*", LOAD_BRANCHES, BASIS_CYCLES, 0.03, ONE_IN_EACH_CYCLE, 0},
    {"stall_frontend_flush", LOAD_BRANCHES, BASIS_CYCLES, 0.03, 0.9, 0},
    {"machine_clears.count resyncs_or_nc_redirects *.resync", LOAD_REWRITES, BASIS_STEPS, 0.3, 8, 0},
    {"topdown_bad_speculation.machine_clears", LOAD_REWRITES, BASIS_CYCLES, 0.05, MAX_WIDTH, 0},
    {"topdown-heavy-ops uops_retired.heavy idq.ms_uops ex_ret_ucode_ops", LOAD_MICROCODE, BASIS_STEPS, 4, 120, 0},

    {"topdown-be-bound topdown-mem-bound topdown.backend_bound_slots topdown.memory_bound_slots topdown_be_bound.all_p "
     "*.backend_stalls stall_slot_backend stall_slot",
     LOAD_CHASE, BASIS_CYCLES, 1.2, MAX_WIDTH, 0},
    {"cycle_activity.stalls_* ex_no_retire.* stall_backend", LOAD_CHASE, BASIS_CYCLES, 0.4, ONE_IN_EACH_CYCLE, 0},
    {"resource_stalls.sb exe_activity.bound_on_stores", LOAD_WRITES, BASIS_CYCLES, 0.12, ONE_IN_EACH_CYCLE, 0},

    /* Memory. The caches keep a part of the stream. The load's memory is on its own node. */
    {"memory_bandwidth_read memory_bandwidth_total", LOAD_READS, BASIS_STEPS, 0.5 * MB_PER_LINE, 2.2 * MB_PER_LINE,
     RATE},
    {"memory_bandwidth_write", LOAD_WRITES, BASIS_STEPS, 0.5 * MB_PER_LINE, 1.7 * MB_PER_LINE, RATE},
    {"unc_m_cas_count.rd umc_cas_cmd.rd", LOAD_READS, BASIS_STEPS, 0.5, 1.7, 0},
    {"unc_m_cas_count.wr umc_cas_cmd.wr", LOAD_WRITES, BASIS_STEPS, 0.5, 1.7, 0},
    {"unc_m_cas_count_sch?.rd", LOAD_READS, BASIS_STEPS, 0.2, 1, 0},
    {"unc_m_cas_count_sch?.wr", LOAD_WRITES, BASIS_STEPS, 0.2, 1, 0},
    {"uncore_imc/cas_count_read/", LOAD_READS, BASIS_STEPS, 0.5 / 16384, 1.7 / 16384, 0},
    {"uncore_imc/cas_count_write/", LOAD_WRITES, BASIS_STEPS, 0.5 / 16384, 1.7 / 16384, 0},
    {"dram_channel_data_controller_?", LOAD_READS, BASIS_STEPS, 0, 2.2, ROUGH},
    {"numa_remote_share", LOAD_READS, BASIS_ONE, 0, 50, ROUGH},
    {"unc_c*_tor_inserts.*local*", LOAD_READS, BASIS_STEPS, 0, 2, ROUGH},
    {"unc_c*_tor_inserts.*remote*", LOAD_READS, BASIS_STEPS, 0, 1, ROUGH},

    {"package_power dram_power", LOAD_READS, BASIS_ONE, 0.01, 8000, ROUGH},
    {"power/energy-*", LOAD_READS, BASIS_SECONDS, 0.01, 8000, ROUGH},
    {"c6_residency package_c6_residency", LOAD_READS, BASIS_ONE, 0, 100, ROUGH},
    {0},
};

bool expectation_is_for(const Expectation *expectation, const char *name)
{
    SCOPED(strings_done) Strings globs = {0};
    strings_split(&globs, expectation->names, " ");
    bool user_only = fnmatch("*:u", name, 0) == 0 && !text_equal(name, "instructions:u");
    SCOPED(free) char *plain = xstrndup(name, strlen(name) - (user_only ? strlen(":u") : 0));
    ARRAY_FOREACH (glob, globs)
        if (fnmatch(*glob, plain, 0) == 0)
            return true;
    return false;
}

typedef struct {
    double low, high;
} BasisRange;

static BasisRange exactly(double value)
{
    return (BasisRange){value, value};
}

/* Nothing can be checked against a count of 0. */
static BasisRange unless_zero(double value)
{
    return exactly(value > 0 ? value : NAN);
}

static BasisRange loop_cycles(const LoadFacts *facts)
{
    double additions = (double)facts->steps * LOOP_ADDITIONS;
    bool emulated = additions < MIN_ADDITIONS_PER_NS * (double)facts->cpu_ns;
    return (BasisRange){0.97 * additions,
                        emulated ? MAX_GHZ * (double)facts->cpu_ns : MAX_CYCLES_PER_ADDITION * additions};
}

static BasisRange basis_range(ExpectationBasis basis, const LoadTrial *trial, const json_t *machine, bool of_process)
{
    const LoadFacts *facts = &trial->facts;
    double steps = (double)facts->steps, cpu_ns = (double)facts->cpu_ns, instructions = steps * LOOP_INSTRUCTIONS;
    double busy_percent = 100 * cpu_ns / NS_PER_S / trial->seconds;
    BasisRange cycles = loop_cycles(facts);
    switch (basis) {
    case BASIS_ONE:
        return exactly(1);
    case BASIS_STEPS:
        return exactly(steps);
    case BASIS_STEPS_PER_THOUSAND:
        return exactly(1000 * steps / unless_zero(trial_number(trial, "instructions")).low);
    case BASIS_CYCLES:
        return unless_zero(trial_number(trial, "cycles"));
    case BASIS_CPU_NS:
        return unless_zero(cpu_ns);
    case BASIS_TSC_TICKS:
        return unless_zero(cpu_ns / NS_PER_S * (double)json_get_integer(machine, "tsc_hz"));
    case BASIS_SWITCHES:
        return unless_zero((double)facts->switches);
    case BASIS_FAULTS:
        return unless_zero((double)facts->faults);
    case BASIS_MAJOR_FAULTS:
        return unless_zero((double)facts->major_faults);
    case BASIS_UTILIZATION:
        /* A CPU may also be busy while the session starts and stops. */
        return of_process ? exactly(busy_percent / (double)json_array_size(json_object_get(machine, "cpus")))
                          : (BasisRange){busy_percent, MIN(1.3 * busy_percent, 100)};
    case BASIS_LOOP_CYCLES:
        return cycles;
    case BASIS_LOOP_IPC:
        return (BasisRange){instructions / cycles.high, instructions / cycles.low};
    case BASIS_LOOP_CPI:
        return (BasisRange){cycles.low / instructions, cycles.high / instructions};
    case BASIS_LOOP_GHZ:
        return (BasisRange){cycles.low / cpu_ns, cycles.high / cpu_ns};
    case BASIS_SECONDS:
        return exactly(trial->seconds);
    }
    return exactly(NAN);
}

void expectation_bound(const Expectation *expectation, const LoadTrial *trial, const json_t *machine, bool of_process,
                       VerifyFinding *finding)
{
    BasisRange basis = basis_range(expectation->basis, trial, machine, of_process);
    double seconds = expectation->flags & EXPECT_PER_SECOND ? trial->seconds : 1;
    double error = finding->scaled ? SCALING_ERROR : 0;
    finding->min = expectation->min * basis.low / seconds * (1 - error);
    finding->max = expectation->max * basis.high / seconds * (1 + error);
}
