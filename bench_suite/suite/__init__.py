"""The built-in suite: the rows of CUDA.jl's benchmarks, in CuPy.

The names come from column-major Julia, so every shape here is the reverse of the one in its name.
Modules that start with an underscore hold shared code; each of the others registers one group.
"""
