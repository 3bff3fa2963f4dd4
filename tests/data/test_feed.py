import json
import os
import socket
import subprocess
import sys

import numpy as np

from jaxcl.data.order import Order
from tests import samples

HOST = """
import json, sys
import jax, numpy as np
source, address, host = sys.argv[1:]
jax.distributed.initialize(address, 2, int(host), coordinator_bind_address=address, cluster_detection_method="deactivate")
from jaxcl.data import DataSettings, load_dataset
from jaxcl.data.feed import Feed
from jaxcl.data.order import Order
from jaxcl.runtime.devices import make_mesh

settings, read = DataSettings(source=source, image_size=8, placement="stream"), []
feed = Feed(load_dataset(settings).train, "label", settings, make_mesh())
examples = feed.examples
feed.examples = lambda rows: read.append(rows.ravel().tolist()) or examples(rows)
((data, _),) = feed.dispatches(Order(np.arange(60), 16, 0), range(4, 5))
images = data.examples["image"]
shards = {s.index[1].start: np.asarray(s.data).sum((0, 2, 3, 4)).tolist() for s in images.addressable_shards}
print(json.dumps({"read": read, "shape": images.shape, "shards": shards}))
"""  # noqa: E501


def test_each_host_streams_only_its_share_of_the_same_global_batch(source):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = {
        "env": os.environ | {"JAX_NUM_CPU_DEVICES": "2"},
        "stdout": subprocess.PIPE,
        "text": True,
    }
    hosts = [
        subprocess.Popen([sys.executable, "-c", HOST, source, address, n], **options) for n in "01"
    ]
    try:
        found = [json.loads(host.communicate(timeout=120)[0].splitlines()[-1]) for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    rows = Order(np.arange(60), 16, 0).batches(4, 1)[0]
    assert [host["read"] for host in found] == [[rows[:8].tolist()], [rows[8:].tolist()]]
    assert found[0]["shape"] == [1, 16, 8, 8, 3]
    shards = found[0]["shards"] | found[1]["shards"]
    sums = np.concatenate([shards[start] for start in ("0", "4", "8", "12")])
    np.testing.assert_array_equal(sums, samples.coloured(60)[0][rows].sum((1, 2, 3)))
