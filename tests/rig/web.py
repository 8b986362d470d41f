"""A real nginx in a namespace, and its clients."""

from contextlib import closing, contextmanager
from http.client import HTTPConnection

from tests.rig.network import SERVER, SERVER6

NGINX = """
user root; daemon off; master_process off; pid {folder}/nginx.pid;
events {{}}
http {{
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    access_log {folder}/access.log;
    server {{
        listen 80; listen [::]:80;
        {locations}
    }}
}}
"""


@contextmanager
def connection(namespace, source, patience=5):
    with closing(HTTPConnection("example.test")) as http:
        http.auto_open = False
        http.sock = namespace.socket(source)
        http.sock.settimeout(patience)
        http.sock.connect((SERVER6 if ":" in source else SERVER, 80))
        yield http


def get(http, path):
    http.request("GET", path)
    with http.getresponse() as response:
        response.read()
        return response.status
