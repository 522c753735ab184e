"""Draw a picture, find its upright edges with a model of one convolution, and outline them."""

import platform

import cv2
import numpy
import onnx.parser
import onnxruntime

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
edges (float[1, 1, H, W] picture) => (float[1, 1, H, W] strength)
<float[1, 1, 1, 3] kernel = {-1, 0, 1}> {
    slope = Conv <pads = [0, 1, 0, 1]> (picture, kernel)
    strength = Abs(slope)
}
"""

drawn = cv2.rectangle(numpy.zeros((48, 64), "uint8"), (10, 8), (39, 27), 255, cv2.FILLED)
cv2.imwrite("box.png", drawn)
picture = cv2.dnn.blobFromImage(cv2.imread("box.png", cv2.IMREAD_GRAYSCALE), 1 / 255)
session = onnxruntime.InferenceSession(onnx.parser.parse_model(MODEL).SerializeToString())
(strength,) = session.run(None, {"picture": picture})
edges = (strength[0, 0] > 0.5).astype("uint8")
outlines, _ = cv2.findContours(edges, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
print(platform.machine(), *sorted(map(cv2.boundingRect, outlines)))
