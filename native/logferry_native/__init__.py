"""The batch and the kernels that run over it. Plugins reach these through `logferry`."""
