import json
import time

import pytest
from etils import epath

from jaxcl import JaxclError
from jaxcl.storage.lease import Lease


def stranger(folder, age):
    holder = {"token": "t", "host": "far", "process": 7, "renewed": time.time() - age}
    (folder / ".lease").write_text(json.dumps(holder | {"seconds": 500}))


def test_a_job_that_was_taken_over_stops_and_leaves_the_new_lease_alone(tmp_path):
    lease = Lease(epath.Path(tmp_path), 60)
    with lease.held():
        lease.check()
        stranger(tmp_path, age=0)
        with pytest.raises(JaxclError, match="process 7 on far"):
            lease.check()
    assert json.loads((tmp_path / ".lease").read_text())["host"] == "far"


def test_a_lease_from_long_ago_is_not_waited_for(tmp_path, capsys):
    stranger(tmp_path, age=10**5)
    with Lease(epath.Path(tmp_path), 60).held():
        assert "Waiting" not in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
