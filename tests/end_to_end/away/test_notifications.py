"""Scripts that send to a receiver on loopback."""

import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import dash_ext
from dash_ext import cli
from dash_ext.notifications import outbox
from tests.end_to_end.away.receiver import SECRET, Receiver
from tests.support import jobs
from tests.support.processes import isolated_environment, run_script, script, wait_for
from tests.support.server import Served, Server
from tests.support.shell import notebook  # noqa: F401

LOGS = """
import dash_ext
for step in range(40):
    dash_ext.log({"loss": 1 / (step + 1)})
"""
TRAINS = """
import os, sys, torch
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

def load(step):
    x = torch.randn(32, 8)
    if step == 130:
        x[0, 0] = float("nan")
    return x

for step in range(160):
    x = load(step)
    optimizer.zero_grad()
    (model(x) - x[:, :1]).square().mean().backward()
    optimizer.step()
    if step % 50 == 49:
        torch.save(model.state_dict(), f"step-{step}.pt")
"""


def run(code, *flags, check=True, **environment):
    path = script(Path.cwd(), code)[1]
    result = subprocess.run(
        [sys.executable, "-m", "dash_ext", "run", *flags, path],
        env=isolated_environment(Path.cwd(), **environment),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def only_session():
    (recording,) = jobs.recordings()
    return recording


def test_the_end_of_a_script_is_one_message_and_the_address_is_in_no_file(receiver, tmp_path):
    code = LOGS + "import os\ndash_ext.alert('sent to ' + os.environ['DASH_EXT_NOTIFY'])"
    result = run(code, "--name", "tiny", "--notify", receiver.address)
    assert receiver.titles == ["tiny: alert", "tiny: finished at step 39"]
    assert receiver.messages[1]["type"] == "success"
    assert "loss: 0.025 at step 39" in receiver.messages[1]["message"]
    assert "Warning" not in result.stderr
    recording = only_session()
    recording.export("run.arrow")
    recording.export("run.html")
    files = [one for one in tmp_path.rglob("*") if one.is_file()]
    assert not [one for one in files if SECRET.encode() in one.read_bytes()]
    assert SECRET not in str([getattr(recording, t)().to_pylist() for t in ("events", "reports")])


def test_a_nan_names_the_step_and_the_last_good_checkpoint(receiver, tmp_path):
    run(TRAINS, "--name", "net", DASH_EXT_NOTIFY=receiver.address)
    finding, end = receiver.messages
    assert finding["title"] == f"net: {only_session().findings()[0].verdict.replace('`', '')}"
    assert "At step 130." in finding["message"]
    assert f"The last good checkpoint is {tmp_path / 'step-99.pt'}" in finding["message"]
    assert (end["title"], end["type"]) == ("net: finished at step 159", "failure")


def test_a_crash_is_one_message_with_its_line(receiver, tmp_path):
    code = f"import dash_ext\ndash_ext.configure(notify={receiver.address!r})" + LOGS
    code += "def load():\n    raise OSError('shard 7 is missing')\nload()"
    run_script(tmp_path, code, check=False)
    (message,) = receiver.messages
    assert message["title"].endswith(": failed at step 39")
    verdict = message["message"].splitlines()[0]
    assert verdict == "Training failed with OSError after step 39 (train.py, line 7)"
    assert "train.py, line 7 (load); called from train.py, line 8" in message["message"]


def test_a_serious_finding_is_sent_while_the_run_goes_on(receiver):
    dash_ext.configure(notify=receiver.address)
    with dash_ext.start("live") as session:
        for value in (1.0, 0.5, float("nan")):
            session.log({"loss": value})
        assert "NaN" in receiver.wait_for(1)["title"]
        dash_ext.alert("<b>half</b> done")
        assert receiver.wait_for(2)["message"].startswith("<b>half</b> done\nAt step 2.")
    assert receiver.wait_for(3)["title"] == "live: finished at step 2"
    dash_ext.configure(notify=None)
    assert len(receiver.messages) == 3


def test_by_default_nothing_is_sent_or_loaded(tmp_path):
    code = LOGS + "dash_ext.alert('x')\nimport sys, threading\nprint('apprise' in sys.modules)\n"
    code += "print([t.name for t in threading.enumerate() if 'n' in t.name.partition('-')[2][:1]])"
    assert run_script(tmp_path, code).stdout.split() == ["False", "[]"]
    assert not list(tmp_path.rglob(".notified-*"))


@pytest.mark.parametrize(
    ("behaviour", "cause"), [("refuses", "refused it"), ("hangs", "did not answer in time")]
)
def test_a_bad_receiver_holds_nothing_up_and_is_reported_once(behaviour, cause):
    code = """
    import dash_ext, sys, time
    for step in range(3):
        dash_ext.log({"loss": 1.0})
        dash_ext.alert(f"number {step}")
    print(time.time())
    """
    with Receiver(behaviour) as receiver:
        result = run(code, "--notify", receiver.address)
        # Apprise's own patience is 4 s to connect and 4 s to read, for each of four messages.
        assert time.time() - float(result.stdout) < 12
    assert receiver.messages
    assert result.stderr.count("a notification was not delivered") == 1
    assert f"address 1 (JSON) {cause}" in result.stderr or "could not be reached" in result.stderr
    assert SECRET not in result.stderr
    assert (only_session().status, only_session().metrics().num_rows) == ("finished", 3)


def test_a_dead_address_does_not_keep_the_message_from_another(receiver):
    dead = f"json://127.0.0.1:{jobs.free_port()}/"
    result = run(LOGS, "--notify", dead, "--notify", receiver.address)
    assert len(receiver.messages) == result.stderr.count("address 1 (JSON)") == 1


def test_a_flood_is_sent_as_a_few_messages_that_count_the_rest(receiver):
    box = outbox.Outbox([receiver.address], pytest.fail)
    for number in range(500):
        box.send(outbox.Message(f"title {number}", "body", "warning"))
    box.close(time.monotonic() + 60)
    assert len(receiver.titles) <= outbox.BURST + 1
    more = [one.partition("(and ")[2].partition(" ")[0] or "0" for one in receiver.titles]
    assert sum(1 + int(one) for one in more) == 500
    assert receiver.titles[-1].startswith("title 499")
    wait_for(lambda: not any(one.name == "dash_ext-notify" for one in threading.enumerate()))


def test_a_wrong_address_is_refused_at_once_and_not_quoted(capsys):
    with pytest.raises(ValueError, match="address 2 is not one that Apprise knows") as caught:
        dash_ext.configure(notify=["json://127.0.0.1:1/", f"slak://{SECRET}"])
    with pytest.raises(SystemExit):
        cli.main(["run", "--notify", SECRET, "train.py"])
    assert SECRET not in f"{caught.value}{capsys.readouterr().err}"
    assert SECRET not in repr(dash_ext.configure(notify=f"json://127.0.0.1:1/{SECRET}"))


def test_a_job_sends_one_message_with_the_first_ranks_error(receiver, tmp_path):
    code = """
    def before_step(step):
        if step == 5 and dist.get_rank() == 1:
            raise KeyError("label")

    dist.init_process_group("gloo")
    train(dist.get_rank(), before_step=before_step)
    """
    through = "-m", "dash_ext", "run", "--notify", receiver.address
    jobs.torchrun(tmp_path, code, through=through, check=False)
    (message,) = receiver.messages
    assert "KeyError: 'label'" in message["message"]
    assert "(before_step); called from" in message["message"]
    assert "peer" not in message["message"]


def test_a_job_that_ends_well_sends_one_message_and_each_alert_once(receiver, tmp_path):
    code = "import dash_ext\ndash_ext.log({'loss': 1.0})\ndash_ext.alert('begun')\n"
    code = f"os.environ['DASH_EXT_NOTIFY'] = {receiver.address!r}\n{code}"
    code = f"import warnings\nwarnings.filterwarnings('ignore', '.imghdr')\n{code}"
    jobs.finish(*jobs.two_ranks(tmp_path, code))
    assert [one.partition(": ")[2] for one in receiver.titles] == ["alert", "finished at step 0"]


@pytest.mark.parametrize("host", ["serve", "jupyter"])
def test_a_server_speaks_for_a_killed_process_once(receiver, tmp_path, host):
    if host == "serve":
        server, folder = Served(tmp_path, "--notify", receiver.address), tmp_path
    else:
        server = Server(tmp_path, app="jupyter_server", DASH_EXT_NOTIFY=receiver.address)
        folder = server.root
    code = LOGS + "dash_ext.alert('')\nimport os, signal\nos.kill(os.getpid(), signal.SIGKILL)"
    with server:
        run_script(folder, code.replace("alert('')", "alert('written')"), check=False)
        assert receiver.wait_for(1)["title"].endswith(": killed at step 39")
        # By the time that a second death is told, the first has been looked at again.
        run_script(folder, code.replace("40", "20").replace("''", "'written'"), check=False)
        assert receiver.wait_for(2)["title"].endswith(": killed at step 19")
    assert len(receiver.messages) == 2
    assert SECRET not in server.log.read_text()


def test_alerts_go_on_after_the_addresses_have_changed(receiver, caplog):
    caplog.set_level("DEBUG")
    dash_ext.configure(notify=receiver.address)
    with Receiver() as other, dash_ext.start():
        dash_ext.alert("one")
        dash_ext.configure(notify=[receiver.address, other.address])
        dash_ext.alert("two")
        assert other.wait_for(1)["message"].startswith("two")
        dash_ext.configure(notify=None)
    assert [one["message"].split()[0] for one in receiver.messages] == ["one", "two"]
    assert SECRET not in caplog.text


def test_each_run_of_a_cell_is_one_message(receiver, notebook):  # noqa: F811
    notebook.run(f"dash_ext.configure(notify={receiver.address!r})\nown = dash_ext.start('own')")
    cell = "for step in range(20): dash_ext.log({'loss': 1.0}, step)"
    for number, error in enumerate([None, None, OSError, ValueError], 1):
        notebook.run(f"{cell}\nraise {error.__name__}" if error else cell, raises=error)
        receiver.wait_for(number)
        notebook.run("1 + 1")
    notebook.run("own.close()\ndash_ext.configure(notify=None)")
    assert receiver.titles == ["own: finished at step 19"] * 2 + ["own: failed at step 19"] * 2
