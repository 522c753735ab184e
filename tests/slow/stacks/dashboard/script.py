"""Serve page.py, and ask for its table as a browser does."""

import subprocess
import urllib.request

import pyarrow.ipc
from google.protobuf.internal import api_implementation
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

ADDRESS = "127.0.0.1:8501"
SERVE = ["streamlit", "run", "page.py", "--server.address=127.0.0.1", "--server.headless=true"]


def elements_of_the_page():
    with connect(f"ws://{ADDRESS}/_stcore/stream", open_timeout=None, ping_interval=None) as socket:
        socket.send(BackMsg(rerun_script={}).SerializeToString())
        for received in socket:
            message = ForwardMsg.FromString(received)
            if message.HasField("script_finished"):
                return
            if message.delta.HasField("new_element"):
                yield message.delta.new_element


server = subprocess.Popen([*SERVE, "--browser.gatherUsageStats=false"], stdout=subprocess.PIPE, text=True)
try:
    assert any(ADDRESS in line for line in server.stdout), "the server has ended"
    assert "<title>Streamlit</title>" in urllib.request.urlopen(f"http://{ADDRESS}").read().decode()
    (element,) = elements_of_the_page()
finally:
    server.kill()
assert element.HasField("dataframe"), element
table = pyarrow.ipc.open_stream(element.dataframe.arrow_data.data).read_all()
print(api_implementation.Type(), table.to_pydict())
