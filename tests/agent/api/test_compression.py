import pytest

from logferry.api.compression import compress, decompress


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
@pytest.mark.parametrize("size", [0, 3, 4, 9, 20, 21])
def test_data_longer_than_one_read_is_joined(monkeypatch, compression, size):
    monkeypatch.setattr("logferry.api.compression.READ_SIZE", 4)
    data = compress(b"0123456789", compression) * 2
    assert decompress(data, compression, size) == (b"0123456789" * 2)[:size]
