"""The parts of scripts/gpu-check. They need nothing but Python 3.10's standard library."""
