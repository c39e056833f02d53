"""Secrets that are known by their form alone: keys, tokens, and credentials in addresses.

A pattern here either fails within a few dozen characters or takes all that it has looked at, which
keeps a search linear. So an open-ended repeat comes last, with nothing after it that could fail.
"""

import re

REMOVED = "[removed]"

PRIVATE_KEY_START = re.compile(r"-{4,5} ?BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY|PuTTY-User-Key-File-")
PRIVATE_KEY_END = re.compile(r"END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{0,5}|Private-MAC: \w*")
# One that was cut short has no last line.
_PRIVATE_KEY = re.compile(
    rf"(?s)(?:{PRIVATE_KEY_START.pattern}).*?(?:{PRIVATE_KEY_END.pattern}|\Z)"
)

# Each issuer's prefix, and the start of the random part after it.
_TOKEN_STARTS = {
    "Hugging Face": r"(?:hf|api_org)_[A-Za-z0-9]{30}",
    "Weights & Biases": r"wandb_v1_\w{20}|local-[0-9a-f]{40}",
    "OpenAI, Anthropic, OpenRouter": r"sk-(?:ant|proj|svcacct|admin|or|lf)-[\w-]{16}",
    "OpenAI, DeepSeek and others": r"sk-[\w-]{0,12}[A-Za-z0-9]{20}",
    "Groq, Replicate": r"(?:gsk|r8)_[A-Za-z0-9]{32}",
    "Fireworks, Pinecone": r"fw_(?=[a-z0-9]{0,12}[A-Z])[A-Za-z0-9]{20}|pcsk_\w{20}",
    "xAI, Perplexity, Cerebras": r"(?:xai|pplx|csk)-[A-Za-z0-9]{30}",
    "NVIDIA, Together, Tavily": r"nvapi-[\w-]{30}|tgp_v1_[\w-]{20}|tvly-[\w-]{20}",
    "LangSmith, Kaggle, RunPod": r"lsv2_(?:pt|sk)_\w{20}|(?:KGAT|rpa)_[A-Za-z0-9]{20}",
    "Databricks": r"dapi[0-9a-f]{32}",
    "GitHub": r"gh[oprsu]_[A-Za-z0-9]{20}|github_pat_\w{20}",
    "GitLab": r"gl(?:pat|dt|rt|ptt|cbt|oas|ft|imt|agent|soat)-[\w-]{16}|GR1348941[\w-]{20}",
    "Atlassian": r"AT(?:ATT3|CTT3|BB)[\w=-]{24}",
    "PyPI, npm": r"pypi-AgE[\w-]{20}|npm_[A-Za-z0-9]{30}",
    "Docker, Artifactory": r"dckr_(?:pat|oat)_[\w-]{20}|AKCp[A-Za-z0-9]{40}",
    "AWS": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}|(?:ABSK|IQoJb3Jp|FwoGZXIv)[\w+/]{40}[\w+/=]*",
    "Google": r"AIza[\w-]{30}|GOCSPX-[\w-]{20}|ya29\.[\w.-]{20}|1//0[\w-]{40}",
    "Azure": r"[\w~.]{3}\dQ~[\w~.-]{31,}",
    "Alibaba, DigitalOcean": r"LTAI[A-Za-z0-9]{16}|do[opr]_v1_[0-9a-f]{30}",
    "Slack": r"xox[abceprs]-[\w-]{10}|xapp-\d-[\w-]{10}",
    "Telegram": r"(?:bot)?\d{6,12}:AA[\w-]{30}",
    "Discord": r"[MNO][A-Za-z0-9]{23,25}\.[\w-]{6}\.[A-Za-z0-9][\w-]{26}",
    "Stripe": r"(?:[rs]k_(?:live|test)|whsec)_[A-Za-z0-9]{16}",
    "SendGrid, Twilio": r"SG\.[\w-]{16,32}\.[\w-]{16}|SK[0-9a-f]{32}",
    "Shopify, Linear, Notion": r"(?:shp(?:at|ca|pa|ss)|lin_api|ntn)_[A-Za-z0-9]{30}",
    "Grafana, Sentry, Supabase": r"(?:glsa|glc|sntry[su]|sbp|sb_secret)_[\w+/]{30}[\w+/=]*",
    "Vault, Doppler": r"hv[bs]\.[\w-]{24}|dp\.(?:pt|st|sa|ct)\.[\w.-]{30,}",
    "Tailscale, age": r"tskey-[\w-]{20}|AGE-SECRET-KEY-1\w{20}",
    "JSON in base64: JWTs, Neptune": r"eyJ[\w+/=.-]{20,}",
    "PEM in base64": r"LS0tLS1CRUdJTi[\w+/=]*",
    "HTTP Basic": r"Basic (?=[A-Za-z+/]{0,24}[\d=])(?=.[a-z\d]{0,8}[A-Z])[A-Za-z\d+/]{16}[\w+/=]*",
    "HTTP Bearer": r"Bearer\s{1,8}(?![a-z]{1,15}\b(?![\w.~+/=-]{2}))[\w.~+/=-]{8,}",
}
# A token also begins after an escape, such as the `\n` of a repr or the `%3D` of an address.
_TOKEN = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))(?=[\w~.:/+=\s-]{15})"
    rf"(?:{'|'.join(_TOKEN_STARTS.values())})[\w-]*"
)

# Whoever knows such an address can post to it. Some are known by their path alone, since an HTTP
# library's errors give the host apart from it.
_WEBHOOK_STARTS = (
    r"(?:hooks\.slack(?:-gov)?\.com|hooks\.zapier\.com|maker\.ifttt\.com|webhook\.site)/",
    r"(?:ntfy\.sh|hc-ping\.com|api\.day\.app|sctapi\.ftqq\.com|outlook\.office(?:365)?\.com)/",
    r"/services/(?=T[A-Z0-9]{2,14}/B)|/api/(?:v\d{1,2}/)?webhooks/|/webhookb2/",
    r"/(?:web)?hooks?/(?=[A-Za-z0-9-]{20})(?=[A-Za-z-]{0,26}\d)",
    # The commonest of Apprise's.
    r"(?:slack|discord|tgram|msteams|pover|ntfys?|workflows?|gchat|pbul|zulip|feishu|dingtalk)://",
    r"\b(?:json|form|xml|mailto|gotify|mmost|matrix|rocket|apprise|signal|bark)s?://",
)
_WEBHOOK = re.compile(rf"""({"|".join(_WEBHOOK_STARTS)})[^\s"'<>\\),]+""")

_ADDRESS = re.compile(r"://((?:(?!://)\S)*)")
# People leave "/" and "@" in passwords unescaped. Only digits that end the host are a port instead.
_HAS_PASSWORD = re.compile(r"""[^/?#@:\["']*:(?![0-9]+(?:[/"',]|$))""")
_HOST = re.compile(r"""[^/?#"',]*""")
# Addresses without `://`: Oracle's `me/password@db`, and `me:password@tcp(db)` or `@db:3306`.
_ORACLE_LOGIN = re.compile(r"(jdbc:oracle:\w{1,8}:|\bsqlplus (?:-\w{1,8} )?)(\S+)")
_UNQUOTED = re.compile(r"""[^\s"']+""")
_SERVER = re.compile(r"(?:tcp[46]?|unix|cloudsql)?\(|/|[\w.-]{1,80}:\d{2,5}\b")
_SIGNATURE = re.compile(r"""(?i)((?:&amp;|[?&])(?:[\w-]*signature|sig|key|code)=)[^\s&#"']+""")


def _without_user(address: re.Match[str]) -> str:
    rest = address[1]
    host = None if _HAS_PASSWORD.match(rest) else _HOST.match(rest)
    at = rest.rfind("@", 0, host.end() if host else len(rest))
    return address[0] if at < 0 else f"://{REMOVED}{rest[at:]}"


def _without_oracle_user(address: re.Match[str]) -> str:
    login, _, server = address[2].rpartition("@")
    return f"{address[1]}{REMOVED}@{server}" if "/" in login.strip("/") else address[0]


def _without_password(word: re.Match[str]) -> str:
    login, _, server = word[0].rpartition("@")
    user, _, password = login.partition(":")
    if not password or "://" in login or "jdbc:oracle:" in login or not _SERVER.match(server):
        return word[0]
    return f"{user}:{REMOVED}@{server}"


def remove_shaped(text: str) -> str:
    text = _PRIVATE_KEY.sub(REMOVED, text)
    if "/" in text:
        text = _WEBHOOK.sub(rf"\1{REMOVED}", _ADDRESS.sub(_without_user, text))
    if "@" in text:
        text = _UNQUOTED.sub(_without_password, _ORACLE_LOGIN.sub(_without_oracle_user, text))
    if "=" in text:
        text = _SIGNATURE.sub(rf"\1{REMOVED}", text)
    return _TOKEN.sub(REMOVED, text)
