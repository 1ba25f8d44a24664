#!/bin/sh
# Runs one part of run, sweep or stress in each task of a Slurm job array. From a folder that all nodes share:
#
#   job=$(sbatch --parsable --array=1-8 scripts/slurm-array.sbatch sweep --target vm | cut -d';' -f1)
#   sbatch --dependency="afterany:$job" --wrap "bin/rdmacheck report merge --out out/$job/merged out/$job/part-*"
#
# RDMACHECK names the program, and RDMACHECK_OUT the folder for the parts.
#
#SBATCH --job-name=rdmacheck
#SBATCH --array=1-4
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=3:00:00
# A part that runs out of time is told early enough to write its report.
#SBATCH --signal=B:TERM@120
set -eu

refuse() {
	echo "slurm-array.sbatch: $1" >&2
	exit 2
}

[ $# -gt 0 ] || refuse "give a command and its flags, such as: run --target vm"
[ -n "${SLURM_ARRAY_TASK_ID:-}" ] || refuse "this is no task of a job array; submit it with sbatch --array=1-N"
parts=$SLURM_ARRAY_TASK_COUNT
# shellcheck disable=SC2153 # Slurm sets it.
[ $((SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1)) -eq "$parts" ] ||
	refuse "the array must have no gaps, as in --array=1-$parts"
part=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))

command=$1
shift
# All tasks share the array's ID, so it serves as the seed. One among the flags comes later, and wins.
exec "${RDMACHECK:-bin/rdmacheck}" "$command" --seed "$SLURM_ARRAY_JOB_ID" "$@" \
	--shard "$part/$parts" --out "${RDMACHECK_OUT:-out/$SLURM_ARRAY_JOB_ID}/part-$part"
