"""Writes the secrets of docker-compose.yaml to the .env beside it. Values that are already there stay."""

import argparse
import base64
import re
import secrets
from pathlib import Path

ENV_FILE = Path(__file__).resolve().parents[1] / ".env"
PASSWORDS = (
    "ADMIN_PASSWORD",
    "API_SECRET",
    "KDSCDC_TYPESENSE_API_KEY",
    "METADATA_PASSWORD",
    "POSTGRES_PASSWORD",
    "REDIS_PASSWORD",
    "WAREHOUSE_PASSWORD",
)
SEARCH = {"COMPOSE_PROFILES": "search", "KDSCDC_TYPESENSE_URL": "http://typesense:8108"}


def new_secrets() -> dict[str, str]:
    """Passwords are hexadecimal, so that they need no quoting in a URL."""
    return {name: secrets.token_hex(16) for name in PASSWORDS} | {
        "FERNET_KEY": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
        "JWT_SECRET": secrets.token_hex(64),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--search", action="store_true", help="also turn on Kafka and Typesense")
    wanted = new_secrets() | (SEARCH if parser.parse_args().search else {})

    ENV_FILE.touch(mode=0o600)
    ENV_FILE.chmod(0o600)
    text = ENV_FILE.read_text(encoding="utf-8")
    present = set(re.findall(r"^(?:export +)?(\w+) *= *\S", text, re.MULTILINE))
    added = [f"{name}={value}" for name, value in wanted.items() if name not in present]
    with ENV_FILE.open("a", encoding="utf-8") as file:
        if text and not text.endswith("\n"):
            file.write("\n")
        file.writelines(f"{line}\n" for line in added)
    print(f"Added {len(added)} values to {ENV_FILE}. Airflow's login is admin, with its ADMIN_PASSWORD.")


if __name__ == "__main__":
    main()
