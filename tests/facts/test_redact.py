import pytest

from langgraph_ctxgc.facts.redact import redact

SECRET = "Zx81" * 9


@pytest.mark.parametrize(
    "template",
    [
        "use sk-ant-{} for it",
        "ghp_{}",
        "xoxb-{}",
        "AIza{}",
        "eyJ{0}.{0}.{0}",
        "Authorization: Basic {}",
        "send Bearer {}",
        "postgresql://app:{}@db/main",
        "redis://:p@{}@db",
        "export AWS_SECRET_ACCESS_KEY={}",
        "GITHUB_TOKEN={}",
        '{{"apiKey": "{}"}}',
        "password: 'two words {}'",
        "the password is {}.",
        "mysql --password {}",
        "curl 'https://example.com/?a=1&token={}&b=2'",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
        "-----BEGIN PRIVATE KEY-----\n{}",
    ],
)
def test_secrets_go(template):
    redacted = redact(template.format(SECRET))
    assert "Zx81" not in redacted
    assert redact(redacted) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "The token is expired, and the password reset page is slow.",
        "Set max_tokens=4096.",
        "SyntaxError: unexpected token: }",
        "api_key=os.environ['KEY'] or password=$DB_PASSWORD",
        "The API key is OPENAI_API_KEY.",
        "Fixed in 9f8e7d6c5b4a39281706f5e4d3c2b1a098765432 at https://example.com:8080/a@b.",
        "task-scheduler-configuration-reference",
        "If you forget your password: ask the front desk.",
        "New password: 14 characters or more, with one digit.",
        "Password: long, random and unique.",
        "Password: optional.",
        "The passphrase is SHA-256 hashed, and the token is base64-encoded.",
        "Each password is 16-character text, kept with Argon2id.",
        "The password is argon2id.",
        "Her secret: patience.",
        "Top secret: the launch moved to May.",
        "API key: ask Dana for one.",
        "A password = something you know.",
        "The secret db-prod-2 holds the login.",
        "password: /run/secrets/db1",
        "Reset the password https://example.com/reset2 first.",
        '{"password": "must not be blank"}',
        'Open the password "reset" page.',
        "const apiKey = settings.apiKey",
        "password: 至少12个字符",
        "Set pad_token=eos_token and max_token=4096.",
        "Authorization: Bearer tokens last an hour.",
        "Use sk-learn-compatible-estimators-v2 here.",
        "A key file opens with -----BEGIN PRIVATE KEY----- and must never be shared.",
        "postgresql://app:${DB_PASSWORD}@db and http://host:8080?to=a@b",
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("Log in with password: {}", "swordfish"),
        ("password: {}, user: bob", "swordfish"),
        ("The wifi password: {}. Guests may have it.", "Sunshine"),
        ("password: {}", "482913"),
        ("password: {}", "Kickstarting"),
        ("password: {} until May", "Tr0ub4dor"),
        ("password: {} until May", "p@ssWord"),
        ("password: {} until May", "correcthorsebatterystaple"),
        ("The password is {}.", "Winter-2031"),
        ('The password is "{}" for now.', "swordfish"),
        ("passphrase: '{}' opens it", "correct horse battery"),
        ("Run it (PGPASSWORD={}) twice.", "admin"),
        ("client_secret = {}", "swordfish"),
        ("password: {}。请保密", "hunter22"),
        ("Send Authorization: Basic {}. Then wait.", "dXNlcjpwYXNz"),
        ("The key {} was revoked.", f"-----BEGIN EC PRIVATE KEY-----\\n{SECRET}\\nab==\\n-----END EC PRIVATE KEY-----"),
        ("It began {} and was cut off.", f"-----BEGIN PRIVATE KEY-----\n{SECRET}"),
    ],
)
def test_only_the_secret_goes(template, secret):
    assert redact(template.format(secret)) == template.format("[redacted]")


def test_no_field_of_a_fact_carries_a_secret_to_the_store_or_the_embedder(shelf):
    leak = f"password={SECRET}"
    shelf.add(leak, source=leak, subject=leak, mitigation=leak, files=[leak], symbols=[leak])
    assert SECRET not in repr([shelf.facts.search("password"), shelf.embeddings.embedded])
