"""The packed launch agrees with NVIDIA's own definition of the driver's structs."""

import ctypes

import pytest

from cupyops.runtime import packing

driver = pytest.importorskip("cuda.bindings.driver")


@pytest.mark.parametrize("starts_early", [False, True])
def test_the_driver_reads_what_was_packed(starts_early):
    buffer, pointer, parameters = packing.new_buffer()
    sizes, attributes = packing.sizes(2**31 - 1, 96, 777), packing.attributes(starts_early)
    packing.packer("Q")(buffer, 0, sizes, 2**40 + 2, attributes, 12345)

    config = driver.CUlaunchConfig(_ptr=ctypes.addressof(pointer._obj))
    assert (config.gridDimX, config.gridDimY, config.gridDimZ) == (2**31 - 1, 1, 1)
    assert (config.blockDimX, config.blockDimY, config.blockDimZ) == (96, 1, 1)
    assert (config.sharedMemBytes, int(config.hStream)) == (777, 2**40 + 2)
    assert config.numAttrs == starts_early
    assert ctypes.c_uint64.from_address(parameters._obj[0]).value == 12345

    attribute = driver.CUlaunchAttribute(_ptr=int.from_bytes(attributes[:8], "little"))
    assert attribute.id.name == "CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION"
    assert attribute.value.programmaticStreamSerializationAllowed == 1
