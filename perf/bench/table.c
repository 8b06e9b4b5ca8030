#include "formats.h"
#include "machine.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The titles are those of perftest, and for the overlap those of the OSU benchmarks. */
const struct column columns[FIGURES] = {
    [T_MIN] = {"min_us", "t_min[usec]", UNIT_MICROSECONDS},
    [T_MAX] = {"max_us", "t_max[usec]", UNIT_MICROSECONDS},
    [T_MEDIAN] = {"median_us", "t_typical[usec]", UNIT_MICROSECONDS},
    [T_MEAN] = {"mean_us", "t_avg[usec]", UNIT_MICROSECONDS},
    [T_DEVIATION] = {"stdev_us", "t_stdev[usec]", UNIT_MICROSECONDS},
    [T_99] = {"p99_us", "99% percentile[usec]", UNIT_MICROSECONDS},
    [T_999] = {"p999_us", "99.9% percentile[usec]", UNIT_MICROSECONDS},
    [BANDWIDTH_PEAK] = {"peak_bytes_per_s", "BW peak", UNIT_BYTES_PER_SECOND},
    [BANDWIDTH] = {"bytes_per_s", "BW average", UNIT_BYTES_PER_SECOND},
    [MESSAGE_RATE] = {"messages_per_s", "MsgRate[Mpps]", UNIT_PER_SECOND},
    [T_OVERALL] = {"overall_us", "Overall(us)", UNIT_MICROSECONDS},
    [T_COMPUTE] = {"compute_us", "Compute(us)", UNIT_MICROSECONDS},
    [T_EXCHANGE] = {"exchange_us", "Pure Comm.(us)", UNIT_MICROSECONDS},
    [OVERLAP] = {"overlap_percent", "Overlap(%)", UNIT_NONE},
    [T_BARE] = {"verbs_us", "t_verbs[usec]", UNIT_MICROSECONDS},
    [T_LIBRARY] = {"qmp_us", "t_QMP[usec]", UNIT_MICROSECONDS},
    [T_OVERHEAD] = {"overhead_us", "overhead[usec]", UNIT_MICROSECONDS},
    [BANDWIDTH_BARE] = {"verbs_bytes_per_s", "BW verbs", UNIT_BYTES_PER_SECOND},
    [BANDWIDTH_LIBRARY] = {"qmp_bytes_per_s", "BW QMP", UNIT_BYTES_PER_SECOND},
    [RATIO] = {"qmp_over_verbs", "QMP/verbs", UNIT_NONE},
    [T_IN_LIBRARY] = {"library_us", "t_library[usec]", UNIT_MICROSECONDS},
};

static const char *unit_after_title(const struct column *column, bool in_gigabits)
{
    if (column->unit != UNIT_BYTES_PER_SECOND)
        return "";
    return in_gigabits ? "[Gb/sec]" : "[MiB/sec]";
}

void table_write_titles(const struct row *row, bool in_gigabits)
{
    printf("%10s  %11s", "#bytes", "#iterations");
    for (size_t i = 0; i < FIGURES; i++)
        if (!isnan(row->figures[i]))
            printf("  %s%s", columns[i].title, unit_after_title(&columns[i], in_gigabits));
    printf("%s\n", row->verdict ? "  verdict     link" : "");
}

static void write_figure(const struct column *column, double figure, bool in_gigabits)
{
    int width = (int)(strlen(column->title) + strlen(unit_after_title(column, in_gigabits)));

    if (column->unit == UNIT_BYTES_PER_SECOND)
        printf("  %*.2f", width, in_gigabits ? figure * 8 / 1e9 : figure / MIB);
    else if (column->unit == UNIT_PER_SECOND)
        printf("  %*.6f", width, figure / 1e6);
    else
        printf("  %*.3f", width, figure);
}

void table_write_row(const struct row *row, bool in_gigabits)
{
    printf("%10zu  %11" PRIu64, row->bytes, row->iterations);
    for (size_t i = 0; i < FIGURES; i++)
        if (!isnan(row->figures[i]))
            write_figure(&columns[i], row->figures[i], in_gigabits);
    if (row->verdict)
        printf("  %-10s  rank %d on %s - rank %d on %s (%s)", row->verdict, row->from,
               host_of(row->from), row->to, host_of(row->to), row->transport);
    printf("\n");
}
