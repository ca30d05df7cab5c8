#!/bin/sh
#SBATCH --job-name=trainspec
#SBATCH --array=1-4
#SBATCH --gpus=1
#SBATCH --time=30

# Submit the array, and a merge that runs however its tasks end:
#   id=$(sbatch --parsable slurm.sh)
#   sbatch --dependency="afterany:$id" --wrap "trainspec merge reports/$id/*.json --html reports/$id/report.html"

exec trainspec run specs/ \
  --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
  --out "${TMPDIR:-/tmp}/trainspec-$SLURM_JOB_ID" \
  --json "reports/$SLURM_ARRAY_JOB_ID/$SLURM_ARRAY_TASK_ID.json"
