#!/usr/bin/env bash
{directives}
#SBATCH --requeue

{setup}
cd {folder} || exit

# SLURM sends SIGUSR1 before the wall time. The run then commits, and the job requeues itself.
exec {supervise} \
    {run}
