"""The schedule for GPUs: which kernels go to the device, and how their loops become blocks and threads."""
