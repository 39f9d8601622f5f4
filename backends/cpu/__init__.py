"""The CPU's back end, which adds SIMD lanes and threads to `backends.llvm`. It does not import `cuda`."""
