"""The order of the passes for the CPU."""

from jitcore.passes.pipeline import PIPELINE

CPU_PIPELINE = PIPELINE
