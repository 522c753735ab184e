"""Fit a line, plot it, and pass the results through each of the other packages."""

import io
import platform
from pathlib import Path

import grpc
import lxml.etree
import pandas
import PIL.Image
import pydantic
from cryptography.fernet import Fernet
from sklearn.linear_model import LinearRegression

table = pandas.read_csv("loads.csv")
model = LinearRegression().fit(table[["cores"]], table.watts)
table.plot.scatter("cores", "watts").figure.savefig("plot.png")
fernet = Fernet(Fernet.generate_key())
sealed = fernet.encrypt(Path("plot.png").read_bytes())
size = PIL.Image.open(io.BytesIO(fernet.decrypt(sealed))).size
sheet = lxml.etree.XML("""<p x:version="1.0" xmlns:x="http://www.w3.org/1999/XSL/Transform">
    <x:value-of select="w"/></p>""")
page = lxml.etree.XSLT(sheet)(lxml.etree.XML(f"<w>{model.coef_[0]:.3f}</w>"))
slope = pydantic.TypeAdapter(float).validate_python(page.getroot().text)
print(platform.machine(), slope, size, grpc.StatusCode.OK.name)
