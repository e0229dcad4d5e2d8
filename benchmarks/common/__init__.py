"""Data access, workloads and result files, shared by the benchmarks and the tools."""
