// Label images with a file from `handful export`, in Node.js.
//
//   npm install onnxruntime-node onnx-proto sharp
//   node label.mjs clothes.onnx IMAGE...

import { readFile } from "node:fs/promises";
import proto from "onnx-proto";
import * as ort from "onnxruntime-node";
import sharp from "sharp";

const [modelPath, ...imagePaths] = process.argv.slice(2);
const model = await readFile(modelPath);
const session = await ort.InferenceSession.create(model);

// ONNX Runtime's JavaScript API does not hand out a model's metadata.
const { metadataProps } = proto.onnx.ModelProto.decode(model);
const metadata = Object.fromEntries(metadataProps.map(({ key, value }) => [key, value]));
const [classes, height, width] = [metadata.classes, metadata.height, metadata.width].map((text) => JSON.parse(text));

for (const path of imagePaths) {
  const upright = sharp(path).rotate().toColourspace("srgb").removeAlpha();
  const bytes = await upright.resize(width, height, { fit: "fill", kernel: "cubic" }).raw().toBuffer();
  const { probabilities } = await session.run({ pixels: new ort.Tensor("uint8", bytes, [1, height, width, 3]) });
  const confidence = Math.max(...probabilities.data);
  console.log([path, classes[probabilities.data.indexOf(confidence)], confidence.toFixed(3)].join("\t"));
}
