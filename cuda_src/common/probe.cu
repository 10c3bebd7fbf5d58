// Never launched: the driver needs some kernel to say how large a cluster may be.
extern "C" __global__ void probe(int) {}
