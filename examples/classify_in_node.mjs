// Classifies texts with an ONNX export: node classify_in_node.mjs serving/1 "Where is my parcel?"
import path from "node:path";
import { env, pipeline } from "@huggingface/transformers";

env.allowRemoteModels = false;
const [folder, ...texts] = process.argv.slice(2);
const options = { subfolder: "", dtype: "fp32" };
const classify = await pipeline("text-classification", path.resolve(folder), options);
console.log(JSON.stringify(await classify(texts)));
