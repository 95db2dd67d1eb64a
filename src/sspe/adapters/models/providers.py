"""The hosted providers, by the prefix that users and pydantic-ai give them."""

from typing import NamedTuple


class Provider(NamedTuple):
    extra: str
    sdk: str
    prices: str  # its id in genai-prices
    keys: tuple[str, ...]
    other_login: str = ""  # what its SDK falls back on without a key
    address: str = "base_url"  # the argument that --base-url fills


NO_VISION = "The embedded model cannot see images. Give a vision model as --executor."
GOOGLE_KEYS = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
PROVIDERS = {
    "openai": Provider("openai", "openai", "openai", ("OPENAI_API_KEY",)),
    "anthropic": Provider("anthropic", "anthropic", "anthropic", ("ANTHROPIC_API_KEY",)),
    "google": Provider("google", "google.genai", "google", GOOGLE_KEYS),
    "azure": Provider(
        "azure", "openai", "azure", ("AZURE_OPENAI_API_KEY",), address="azure_endpoint"
    ),
    "bedrock": Provider(
        "bedrock",
        "boto3",
        "aws",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        "AWS_ACCESS_KEY_ID and other logins",
    ),
    "google-cloud": Provider(
        "google", "google.genai", "google", GOOGLE_KEYS, "your application default credentials"
    ),
    "openrouter": Provider("openrouter", "openai", "openrouter", ("OPENROUTER_API_KEY",)),
}
