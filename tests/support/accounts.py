"""Users and tokens on a running service, and clients that act as them."""

import itertools

import httpx2

PASSWORD = "correct horse battery"

_numbers = itertools.count(1)


def visitor(service, **headers):
    """Each comes from an address of its own, as a proxy would report it, so that limits stay apart."""
    address = {"X-Forwarded-For": f"2001:db8:{next(_numbers):x}::1"}
    # No certificates to load, which would take longer than most tests.
    return httpx2.Client(base_url=service.url, headers=address | headers, timeout=60, verify=False)


def bearer(service, token):
    return visitor(service, Authorization=f"Bearer {token}")


def add_user(service, role, **fields):
    name = f"{role}-{next(_numbers)}"
    service.api("POST", "users", 201, json={"name": name, "role": role, "password": PASSWORD} | fields)
    return name


def log_in(client, name, password=PASSWORD):
    return client.post("/login", data={"name": name, "password": password})


def logged_in(service, name):
    client = visitor(service)
    assert log_in(client, name).status_code == 303
    return client


def new_token(client, **fields):
    response = client.post("/api/v1/tokens", json={"name": "a token"} | fields)
    assert response.status_code == 201, response.text
    return response.json()


def with_token(service, maker, **fields):
    return bearer(service, new_token(maker, **fields)["secret"])
