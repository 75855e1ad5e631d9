// Types a text into a server's page, and opens its API page: node browse.js BROWSER URL TEXT FOLDER
import { chromium } from "playwright-core";

const [executablePath, url, text, folder] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 900, height: 700 } });
const requests = [];
page.on("request", (request) => requests.push(request.url()));

await page.goto(url);
await page.getByLabel("Text").fill(text);
await page.getByRole("button", { name: "Classify" }).click();
const answer = await page.getByRole("status").innerText();
const marked = await page.locator("mark").allInnerTexts();
const kept = await page.getByLabel("Text").inputValue();
const scripts = await page.locator("script").count();
await page.screenshot({ path: `${folder}/page.png` });

await page.getByRole("link", { name: "API" }).click();
await page.locator(".opblock-post").first().waitFor();
const paths = await page.locator(".opblock-summary-path").allInnerTexts();
await page.screenshot({ path: `${folder}/api.png` });
await browser.close();
console.log(JSON.stringify({ answer, marked, kept, scripts, paths, requests }));
