// Prints what Transformers.js makes of an export: node classify.js FOLDER ROWS_AS_JSON
import { AutoModelForSequenceClassification, AutoTokenizer, env } from "@huggingface/transformers";

env.allowRemoteModels = false;
const [folder, rows] = [process.argv[2], JSON.parse(process.argv[3])];
const tokenizer = await AutoTokenizer.from_pretrained(folder);
const options = { subfolder: "", dtype: "fp32" };
const model = await AutoModelForSequenceClassification.from_pretrained(folder, options);
const inputs = tokenizer(rows[0], { text_pair: rows[1], padding: true, truncation: true });
const { logits } = await model(inputs);
console.log(JSON.stringify(logits.tolist()));
