#include "job.h"

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "quantity.h"

static int64_t number_in(char *const *environment, const char *variable)
{
    const char *value = environment_value(environment, variable);
    int64_t number;

    return value && (value = quantity_scan_integer(value, &number)) && !*value ? number : -1;
}

struct rank job_rank(char *const *environment)
{
    /* Innermost launcher first: torchrun often runs under mpirun or srun. */
    static const char *const launchers[][2] = {
        {"RANK", "WORLD_SIZE"},
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
        {"PMI_RANK", "PMI_SIZE"},
        {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
        {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
        {"SLURM_PROCID", "SLURM_NTASKS"},
    };
    struct rank found = {-1, 0};

    for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++) {
        int64_t rank = number_in(environment, launchers[i][0]);
        int64_t size = number_in(environment, launchers[i][1]);
        if (rank >= 0 && size > rank)
            return (struct rank){rank, size};
        if (found.rank < 0)
            found.rank = rank;
    }
    return found;
}

/* Only names that no other run can have will do. A Slurm step of one task is often a shell, in
 * which many runs follow each other, and torchrun's id is unique only when it is a UUID. */
static bool name_for_job(char *id, size_t size, char *const *environment)
{
    const char *slurm_job = environment_value(environment, "SLURM_JOB_ID");
    const char *slurm_step = environment_value(environment, "SLURM_STEP_ID");
    const char *pmix = environment_value(environment, "PMIX_NAMESPACE");
    const char *pmi = environment_value(environment, "PMI_JOBID");
    const char *torchrun = environment_value(environment, "TORCHELASTIC_RUN_ID");
    /* Open MPI names a job for mpirun's pid, which repeats in containers. This key is random. */
    const char *key = environment_value(environment, "OMPI_MCA_orte_precondition_transports");
    bool is_one_task = number_in(environment, "SLURM_STEP_NUM_TASKS") == 1;
    bool is_from_mpirun = environment_value(environment, "OMPI_COMM_WORLD_RANK");

    if (slurm_job && slurm_step && !is_one_task && !is_from_mpirun)
        snprintf(id, size, "slurm-%.40s.%.40s", slurm_job, slurm_step);
    else if ((pmix || pmi) && (is_from_mpirun || !is_one_task))
        snprintf(id, size, "mpi-%.100s%s%.8s", pmix ? pmix : pmi, key ? "-" : "", key ? key : "");
    else if (torchrun && strlen(torchrun) == 36)
        snprintf(id, size, "torchrun-%s", torchrun);
    else
        return false;
    for (char *slash = id; (slash = strchr(slash, '/'));)
        *slash = '-';
    return true;
}

/* In UTC, and without gmtime(), which would fix the program's time zone before it can set one. */
static void name_for_moment(char *id, size_t size)
{
    static const int month_days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    struct timespec now;
    int year = 1970, month = 0;

    clock_gettime(CLOCK_REALTIME, &now);
    int day = (int)(now.tv_sec / 86400), second = (int)(now.tv_sec % 86400);
    for (int days; day >= (days = month_days[month] + (month == 1 && year % 4 == 0)); day -= days) {
        month = (month + 1) % 12;
        year += month == 0;
    }
    snprintf(id, size, "%d%02d%02d-%02d%02d%02d-%05lx", year, month + 1, day + 1, second / 3600,
             second / 60 % 60, second % 60, now.tv_nsec >> 10);
}

bool job_name_run(struct options *options, char *const *environment)
{
    char directory[PATH_MAX], path[PATH_MAX];

    if (!*options->run_id && !name_for_job(options->run_id, sizeof options->run_id, environment))
        name_for_moment(options->run_id, sizeof options->run_id);
    if (!*options->output)
        snprintf(options->output, sizeof options->output, "cutrace-%s", options->run_id);
    if (*options->output == '/')
        return true;
    if (!getcwd(directory, sizeof directory) ||
        (size_t)snprintf(path, sizeof path, "%s/%s", directory, options->output) >= sizeof path)
        return false;
    memcpy(options->output, path, sizeof path);
    return true;
}
