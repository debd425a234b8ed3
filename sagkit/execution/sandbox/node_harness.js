// Loads a JavaScript program and runs assertions on it. Stdin has a mark and the tests, and the verdict follows the mark.
const assert = require("assert"), fs = require("fs"), vm = require("vm");
const [mark, tests] = JSON.parse(fs.readFileSync(0, "utf8")), file = process.argv[2], exit = process.reallyExit.bind(process);
const write = fs.writeSync;
let number = 0;

function end(verdict, error) {
  const line = /main\.js:(\d+)/.exec(error?.stack)?.[1] ?? 0, detail = error ? String(error).split("\n")[0].slice(0, 200) : "";
  write(1, `\n${mark} ${verdict}@${number}:${line} ${detail}\n`);
  exit(0);
}

function fail(error) {
  end(error instanceof assert.AssertionError ? "wrong_answer" : "runtime_error", error ?? "it threw nothing");
}

// A test function that is defined and never called would pass any program.
function withCalls(test) {
  const names = [...test.matchAll(/^(?:const|let|var|(?:async )?function) +(test\w*|check) *(?:=[^(\n]*)?\(\s*\)/gm)];
  const uncalled = names.map((found) => found[1]).filter((name) => test.split(new RegExp(`\\b${name}\\b`)).length === 2);
  return `{${test}\n${uncalled.map((name) => `;${name}()`).join("")}}`;
}

process.on("uncaughtException", fail).on("unhandledRejection", fail).on("beforeExit", () => end("passed"));
Object.assign(globalThis, { assert, require, module: { exports: {} }, exports: {} });
vm.runInThisContext(fs.readFileSync(file, "utf8"), file);
// Node's own only prints.
console.assert = (holds) => void (holds || end("wrong_answer", "console.assert failed"));
for (const test of tests) {
  number++;
  let script;
  try {
    script = new vm.Script(withCalls(test));
  } catch (error) {
    end("bad_test", error);
  }
  if (script.runInThisContext() === false) end("wrong_answer", "the test is false");
}
