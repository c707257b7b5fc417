// Labels in and out, publishing, and the list of steps.

import { ask, field, form, menu, openDialog, textInput } from "../ui/dialogs.js";
import { download, h } from "../ui/dom.js";
import { attempt, say, tell, withdraw } from "../ui/notices.js";
import { get, post, send } from "./api.js";

const FORMATS = [
  { format: "csv", words: "CSV", detail: "One row an image, with who labelled it." },
  { format: "folders", words: "Class folders", detail: "Copies of the images, sorted.", isFolder: true },
  { format: "imagefolder", words: "Hugging Face imagefolder", detail: "For load_dataset.", isFolder: true },
  { format: "fiftyone", words: "FiftyOne", detail: "A data set to open there.", isFolder: true },
  { format: "label-studio", words: "Label Studio", detail: "Tasks, with the model's labels as pre-annotations." },
  { format: "classifier", words: "Classifier", detail: "Your labels as one file, for handful predict and the server." },
];

export async function exportLabels(bench, photos) {
  const own = h("input", { type: "checkbox" });
  const hidden = "An audit is open. Its images are left out of an export until you have labelled them.";
  const chosen = await menu("Export", FORMATS, [
    h("label.option", {}, own, "Only my own labels, without the model's"),
    bench.screen.auditing > 0 && h("p", {}, hidden),
  ]);
  if (!chosen) return;
  const { format, words, isFolder } = chosen;
  const folder = isFolder ? await ask(words, "A new folder", "Export", { value: `${photos}-${format}` }) : "";
  if (folder === undefined) return;
  tell(
    bench.screen.embedding && !own.checked ? "The export follows once every image has been read." : "Exporting…",
    "export",
  );
  await bench.refresh(); // every action so far is saved first
  await attempt(() => deliver({ format, folder, person_only: own.checked }), { topic: "export" });
}

async function deliver(wanted) {
  const response = await send("export", {}, JSON.stringify(wanted));
  if (wanted.folder) return tell(`Exported to ${(await response.json()).folder}`, "export");
  const [, name] = response.headers.get("Content-Disposition").match(/filename="(.*)"/);
  download(await response.blob(), name);
  withdraw("export");
  say(`Exported ${name}`);
}

/** The server and the name are offered again until the tab is closed. The key is never stored. */
export async function publish(bench) {
  const usualName = bench.screen.subject.toLowerCase().match(/[a-z\d]+/g) ?? [];
  const server = textInput({ type: "url", required: true, value: sessionStorage.server ?? "http://127.0.0.1:3000" });
  const name = textInput({ required: true, value: sessionStorage.published ?? usualName.join("-") });
  const key = textInput({ type: "password", placeholder: "By default, HANDFUL_API_KEY" });
  const about = "Your labelled images and words go to the server, and become the current version of this classifier.";
  const wanted = await openDialog("Publish", (finish) =>
    form(
      () => finish({ server: server.value.trim(), name: name.value.trim(), key: key.value.trim() }),
      h("p", {}, about),
      field("Name", name),
      field("Server", server),
      field("API key, if the server needs one", key),
      h("div.buttons", {}, h("button.primary", {}, "Publish")),
    ),
  );
  if (!wanted) return;
  Object.assign(sessionStorage, { server: wanted.server, published: wanted.name });
  tell(bench.screen.embedding ? "Publishing follows once every image has been read." : "Publishing…", "publish");
  await bench.refresh(); // every action so far is saved first
  await attempt(async () => tell((await post("publish", wanted)).words, "publish"), { topic: "publish" });
}

export async function importLabels(bench) {
  const path = textInput({ required: true, placeholder: "~/photos-sorted" });
  const action = await openDialog("Import labels", (finish) => {
    const onchange = ({ target }) => finish({ do: "upload", file: target.files[0] });
    const picker = h("input", { type: "file", hidden: true, onchange });
    return form(
      () => finish({ do: "import", path: path.value.trim() }),
      h("p", {}, "From class folders, a table of image and label, or any export. They count as your own."),
      field("The path of a folder or a file", path),
      h(
        "div.buttons",
        {},
        h("button", { type: "button", onclick: () => picker.click() }, "Choose a file", picker),
        h("button.primary", {}, "Import"),
      ),
    );
  });
  if (action) bench.act(action);
}

export async function showHistory(bench) {
  const steps = (await attempt(() => get("history"), { topic: "connection" })) ?? [];
  const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const choices = steps.map(({ id, words, time, where }) => ({ id, words, detail: `${when(time)}, ${where}` }));
  const chosen = await menu(choices.length ? "Choose a step to undo" : "There is nothing to undo", choices);
  if (chosen) bench.act({ do: "undo", step: chosen.id });
}
