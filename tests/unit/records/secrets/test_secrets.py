"""What redaction removes from texts, configs and errors, and what it leaves.

Every secret here is made up, and is put together from parts so that no scanner reports it.
"""

import json
import subprocess
import traceback
from pathlib import Path
from urllib.parse import quote

import pytest
import yaml

import dash_ext
from dash_ext.capture.faults import Faults
from dash_ext.records.config.encoding import encode_config
from dash_ext.records.secrets.exceptions import exception_message, recorded_message
from dash_ext.records.secrets.redaction import redact_arguments, redact_text
from tests.support.processes import run_script

RANDOM = "Zq7x" + "K2mP" + "9vL4" + "wR8t"
WEAK = "hunter" + "two"
HEX = "0123456789abcdef" * 2 + "01234567"
KEY = "PRIVATE" + " KEY"


def recorded(config):
    return json.loads(encode_config(config))


NAMED = """
python train.py --api-key § --lr 1
python train.py --lr 1 --hf_token   § --max_tokens 5
sh -c "run --password § && ls"
['run', '--token', '§', '--lr', '1']
docker login -u me -p § registry.example.com
mysql -h db -p§ train
redis-cli -h cache -p 6379 -a § ping
sqlcmd -S db -P § -d train
me:§@tcp(db:3306)/train
{"url":"me:§@unix(/run/db.sock)/train"}
me:§@db.example.com:5432/train
https%3A%2F%2Fexample.com%2Fa%3Ftoken%3D§
WANDB_API_KEY=§ python train.py
<password>§</password>
https://example.com/a?page=2&amp;sig=§
Server=db;Password=§;Database=train
curl -H 'X-Auth-Token: §' https://example.com
https://example.com/a?api_key=§&page=2
b'line\\nDB_PASSWORD=§ more'
"""


@pytest.mark.parametrize("text", NAMED.strip().splitlines())
def test_a_named_value_goes_and_the_rest_stays(text):
    redacted = redact_text(text.replace("§", WEAK))
    assert redacted.replace("'[removed]'", "[removed]") == text.replace("'§'", "§").replace(
        "§", "[removed]"
    )
    assert redact_text(redacted) == redacted


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Authorization: Token § was refused", "Authorization: [removed]"),
        ("sent Authorization: SSWS § twice", "sent Authorization: [removed] twice"),
        ("a Authorization: Digest nc=1, response=§ b", "a Authorization: [removed] b"),
        ("-H 'Cookie: a=1; sid=§' -v", "-H 'Cookie: [removed]' -v"),
        ("curl -u me:§ example.com", "curl -u [removed] example.com"),
        ("--password 'a \\' §' --lr 1", "--password [removed] --lr 1"),
        ("run \\\n  --token \\\n  § -v", "run \\\n  --token \\\n  [removed] -v"),
        ("--api-keys § § --lr 1", "--api-keys [removed] --lr 1"),
        (f"sent Basic {RANDOM}== twice", "sent [removed] twice"),
        ("password='cut §", "password=[removed]"),
        ("password=a#b&c,§ lr=1", "password=[removed] lr=1"),
        ('{\\"secret\\": \\"a §\\", \\"n\\": 1}', '{\\"secret\\": [removed], \\"n\\": 1}'),
        ("db:\n  password: a b §\n  port: 1", "db:\n  password: [removed]\n  port: 1"),
        ("Client(auth=('me', '§'), n=1)", "Client(auth=[removed], n=1)"),
        ("{'api_keys': ['a', '§'], 'n': 1}", "{'api_keys': [removed], 'n': 1}"),
        ("os.environ['HF_TOKEN'] = '§'", "os.environ['HF_TOKEN'] = [removed]"),
        ("[(b'authorization', b'Token §')]", "[(b'authorization', [removed])]"),
        ("{'name': 'DB_PASS', 'value': '§'}", "{'name': 'DB_PASS', 'value': [removed]}"),
        ("- name: API_KEY\n  value: §", "- name: API_KEY\n  value: [removed]"),
        ("the password '§' is wrong", "the password [removed] is wrong"),
        (
            f"Incorrect API key provided: {RANDOM} (401)",
            "Incorrect API key provided: [removed] (401)",
        ),
        (f"wandb login {HEX}", "wandb login [removed]"),
        (f"a -----BEGIN RSA {KEY}-----\n§\n-----END RSA {KEY}----- b", "a [removed] b"),
        (f"a -----BEGIN {KEY}-----\\n§", "a [removed]"),
        ("https://hooks.slack.com/services/T0/B0/§ x", "https://hooks.slack.com/[removed] x"),
        ("with url: /services/T000/B000/§ (", "with url: /services/[removed] ("),
        ("https://discord.com/api/webhooks/1/§", "https://discord.com/api/webhooks/[removed]"),
        (f"https://chat.example.com/hooks/{HEX}", "https://chat.example.com/hooks/[removed]"),
        ("jdbc:oracle:thin:me/a@§@db:1521:x", "jdbc:oracle:thin:[removed]@db:1521:x"),
        ("sqlplus -s me/§@db", "sqlplus -s [removed]@db"),
        (quote(f"db://me:{WEAK}@db/a", safe=""), "db://[removed]@db/a"),
        (quote(quote(f"/a?sig={WEAK}&n=1")), "/a?sig=[removed]&n=1"),
        (quote(f'{{"password": "a {WEAK}"}}'), '{"password": [removed]}'),
        (f"{{'tokens': {{'hf': '{RANDOM}'}}}} {HEX}", f"{{'tokens': {{'hf': '[removed]'}}}} {HEX}"),
        ("Invalid token: § at 3", "Invalid token: [removed] at 3"),
        ("Unexpected token: §2 at 3", "Unexpected token: [removed] at 3"),
        ("Unexpected token: Token § at 3", "Unexpected token: [removed] at 3"),
        ("the next password: § at 3", "the next password: [removed] at 3"),
        ("serve start token=§", "serve start token=[removed]"),
        (f"redis://:{'§' * 200}@db:1", "redis://[removed]@db:1"),
    ],
)
def test_a_value_goes_whole(text, kept):
    assert redact_text(text.replace("§", WEAK)) == kept


PREFIXES = (
    "hf_ sk- sk-ant-api03- sk-proj- gsk_ r8_ xai- ghp_ glpat- xoxb- AIza npm_ sk_live_ wandb_v1_"
)


@pytest.mark.parametrize("prefix", [*PREFIXES.split(), "bot123456789:AA", "ey" + "JhbGc.e30."])
def test_tokens_of_a_known_shape_go_under_any_name(prefix):
    token = prefix + RANDOM * 3
    config = {"a": token, "b": [f"use {token}, please"], "c": f"x\n{token}".encode(), token: 1}
    kept = {"a": "[removed]", "b": ["use [removed], please"], "c": "x\n[removed]", "[removed]": 1}
    assert recorded(config) == kept
    assert redact_text(repr(f"x\n{token}")) == "'x\\n[removed]'"


ORDINARY = f"""
python train.py --max_tokens 512 --tokenizer gpt2 --pad_token PAD --use_auth_token --lr 1
--n_token 50 --no-use-auth data.csv --sort-key length
docker run -p 8080:80 -u 1000:1000 image && mkdir -p out && python -u train.py
{HEX}
meta-llama/Llama-3.1-8B-Instruct@{HEX}
runs/sk-learn-baseline-with-a-rather-long-name/task-{HEX}/checkpoint-500
https://example.com/mmengine/hooks/checkpoint_hook.py
{{"url":"http://localhost:8080","mail":"me@example.com"}}
Missing key in state_dict: layer1.0.conv1.weight, layer1.0.bn1.bias
s3_key=datasets/imagenet21k/train-00001.parquet
model_key=gpt-4o-mini-2024-07-18 run=lora_r8_alpha16dropout005lr0001
CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 7.79 GiB
Command 'nvcc' not found
--secret_len 100 secret_size=100 --instance_token sks --credentials-path /etc/c.json
jdbc:oracle:thin:@//db:1521/x pytorch:2.4@sha256:{HEX} git@example.com:a/b.git
https%3A%2F%2Fexample.com%2Fa%20b%3Fmax_tokens%3D5 100%|
ls -a data && cp -P a b
"""


@pytest.mark.parametrize("text", ORDINARY.strip().splitlines())
def test_ordinary_text_stays(text):
    assert redact_text(text) == recorded_message(text) == text
    assert redact_arguments(text.split()) == text.split()


@pytest.mark.parametrize(
    "text",
    [
        "The password is wrong, or the token has expired. Bearer tokens last an hour.",
        "Predict the next token: be brief",
        "Unexpected token: foo at 3",
        "Unknown token: '}' in the forward pass: stopping",
    ],
)
def test_a_sentence_about_secrets_or_tokens_stays(text):
    assert redact_text(text) == text


@pytest.mark.parametrize(
    ("name", "ordinary", "secret"),
    [
        ("secret_len", 100, WEAK),
        ("secret_size", "100", [WEAK]),
        ("instance_token", "sks", WEAK + "2"),
        ("lang_token", "en_XX", RANDOM),
        ("tgt_lang_token", "__de__", "ZqxK" + "mPvLwRt"),
        ("credentials_path", "/etc/c.json", WEAK),
        ("password_file", Path("/run/password"), 7171),
        ("api_key_file", "keys/openai", f"/{RANDOM}"),
        ("credentials", "account.json", f"/{WEAK}"),
        ("password", None, "/etc/c.json"),
        ("password", None, 100),
        ("token", 0, "sks"),
    ],
)
def test_the_value_tells_a_setting_from_a_secret(name, ordinary, secret):
    assert recorded({name: ordinary}) == json.loads(json.dumps({name: ordinary}, default=str))
    assert recorded({name: secret}) == {name: "[removed]"}


def test_the_members_of_a_group_of_tokens_are_judged_one_by_one():
    def config(weak, random):
        return {
            "tokens": {"hf": weak, "prod": {"eu": [random]}, "openai": 1200, "pad": "PAD"},
            "keys": {"wandb": weak, "input": "image"},
            "special_tokens": {"app": "<app>"},
            "ignore_keys": ["Mixed_5b.branch3x3dbl_1.conv.weight"],
            "cache": ["redis-cli", "-a", weak, "-p", "6379"],
        }

    assert recorded(config("hunter", RANDOM)) == config("[removed]", "[removed]")


def test_names_and_values_that_stand_apart():
    def config(secret):
        return {
            "env": [{"name": "DB_PASSWORD", "value": secret}, {"name": "LR", "value": "0.1"}],
            "stack": {"ParameterValue": secret, "ParameterKey": "ApiToken"},
            "run": {"name": "secret-sauce", "clip_value": 1.0},
            "pairs": [["HF_TOKEN", secret], ["X-Vault-Token", secret], ["pad_token", "PAD"]],
            "login": ["docker", "login", "-p", secret, "--user", "me"],
        }

    assert recorded(config(WEAK)) == config("[removed]")
    lines = [f"-----BEGIN {KEY}-----", WEAK, f"-----END {KEY}-----", "after"]
    assert recorded({"lines": lines}) == {"lines": ["[removed]"] * 3 + ["after"]}


def test_a_secret_that_the_process_holds_is_known_by_its_value(monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", HEX)
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/etc/account.json")
    stays = {"db": "postgres", "file": "/etc/account.json"}
    config = {"tracker": HEX, "link": f"db/{RANDOM}", "password": RANDOM}
    assert recorded(config | stays) == stays | {
        "tracker": "[removed]",
        "link": "db/[removed]",
        "password": "[removed]",
    }
    assert exception_message(ValueError(f"{HEX} is refused")) == "[removed] is refused"


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (["/usr/bin/fetch", WEAK], "fetch [removed]"),
        (f"fetch {WEAK}", "fetch [removed]"),
        (f"X={WEAK} fetch", "[removed]"),
        (f"{WEAK} ' died with \n{WEAK}", "[removed]"),
        (f"# {WEAK}\nfetch\n".encode() * 100_000, "[removed]"),
    ],
    ids=["list", "shell", "variable", "script", "long cell"],
)
def test_of_a_failed_command_only_the_program_and_the_outcome_are_kept(command, shown):
    for error, outcome in (
        (subprocess.CalledProcessError(3, command), "returned non-zero exit status 3."),
        (subprocess.TimeoutExpired(command, 5), "timed out after 5 seconds"),
    ):
        assert exception_message(error) == f"Command '{shown}' {outcome}"
        assert (
            exception_message(OSError(f"setup: {error}")) == f"setup: Command '{shown}' {outcome}"
        )
        assert WEAK not in exception_message(OSError(f"setup: {error!r}"))


def test_a_command_goes_from_the_words_of_the_error_that_it_caused():
    error = RuntimeError(f"could not run fetch {WEAK}: exit 3")
    error.__cause__ = subprocess.CalledProcessError(3, ["fetch", WEAK])
    assert exception_message(error) == "could not run [removed]: exit 3"


def test_a_quoted_traceback_keeps_its_places_and_its_cause_but_no_source():
    with pytest.raises(ZeroDivisionError) as caught:
        len("private source") / 0
    text = "Caught in worker 0.\n" + "".join(traceback.format_exception(caught.value))
    assert "private source" in text
    heading, _, place, cause = exception_message(RuntimeError(text)).splitlines()
    assert (heading, cause) == ("Caught in worker 0.", "ZeroDivisionError: division by zero")
    assert place.startswith(f'  File "{__file__}", line ')
    assert recorded_message(repr(RuntimeError(text))).splitlines()[2:4] == [place, cause]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (
            "Cell In[3], line 2\n      1 private\n\x1b[32m----> 2 private\n\nKeyError: 1",
            "Cell In[3], line 2\n\nKeyError: 1",
        ),
        (
            f"the following cell:\n{'-' * 18}\nprivate\n{'-' * 18}\nKeyError: 1",
            "the following cell:\nKeyError: 1",
        ),
        (
            '  File "a.py", line 2, in f\ndef private():\n  ~~ <--- HERE\nRuntimeError: sizes',
            '  File "a.py", line 2, in f\nRuntimeError: sizes',
        ),
    ],
    ids=["IPython", "nbclient", "TorchScript"],
)
def test_other_ways_to_quote_source(text, kept):
    assert recorded_message(text) == kept


def test_a_yaml_error_does_not_quote_its_line():
    with pytest.raises(yaml.YAMLError) as caught:
        yaml.safe_load(f"a: {WEAK}: b")
    assert WEAK in str(caught.value)
    assert exception_message(caught.value) == (
        'mapping values are not allowed here\n  in "<unicode string>", line 1, column 13:'
    )


def test_no_cut_leaves_part_of_a_secret():
    secret = f" mysql://me:{'§' * 30}@db "
    for before in (*range(1300, 2100, 9), 499_980):
        message = exception_message(ValueError("x" * before + secret + "y" * (2900 - before) + "!"))
        assert ("§" in message, len(message) <= 2000) == (False, True)
    assert exception_message(ValueError("start " + "x " * 9000 + "cause")).endswith(" cause")


def test_a_fault_is_recorded_as_an_exception_is_even_if_its_message_raises():
    class Unprintable(Exception):
        def __str__(self):
            raise KeyError

    faults = Faults()
    with pytest.warns(dash_ext.RecordingWarning):  # noqa: PT031
        faults.failed("a", subprocess.CalledProcessError(1, ["git", WEAK]))
        faults.failed("b", Unprintable())
    assert [message for _, message, _ in faults.news(final=True)] == [
        "a failed (CalledProcessError: Command 'git [removed]' returned non-zero exit status 1.). "
        "Training goes on.",
        "b failed (Unprintable: [its message raised KeyError]). Training goes on.",
    ]


def test_a_failed_bash_cell_leaves_no_source_in_an_export(tmp_path):
    code = """
        from IPython.core.interactiveshell import InteractiveShell

        for cell in (
            "%load_ext dash_ext",
            "%%bash\\n# private note\\nexit 3",
            "import dash_ext; dash_ext.export('run.arrow')",
        ):
            InteractiveShell.instance().run_cell(cell)
        """
    run_script(tmp_path, code)
    events = dash_ext.open("run.arrow").events().to_pylist()
    (raised,) = (json.loads(row["details"]) for row in events if row["kind"] == "exception")
    assert raised["message"] == "Command '[removed]' returned non-zero exit status 3."
    assert "private note" not in str(events)
