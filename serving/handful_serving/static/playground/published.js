// The server's published classifiers: trying one on the pile, and publishing the person's examples.

import { ask, confirm, menu } from "../ui/dialogs.js";
import { count, h, percent } from "../ui/dom.js";
import { tell } from "../ui/notices.js";
import { getJson, send } from "./api.js";
import { supportForm } from "./model.js";

const NAME = { pattern: "\\s*[a-z0-9][a-z0-9._\\-]{0,63}\\s*", title: "Lower-case letters, digits, . _ and -" };

export const titleOf = ({ classifier, version }) => `${classifier}@${version}`;

const routeOf = (name) => `classifiers/${encodeURIComponent(name)}`;

const listClassifiers = async () => (await getJson("classifiers")).classifiers;

const scoreOf = ({ accuracy }) =>
  accuracy
    ? `${percent(accuracy.value)} right when cross-validated (${percent(accuracy.low)} to ${percent(accuracy.high)})`
    : "Accuracy not measured";

const sizeOf = ({ examples, classes }) =>
  `${count(examples, "example")} of ${count(classes.length, "class", "classes")}`;

/** Resolves to the version that the person picks. */
export async function pickPublished() {
  const classifiers = await listClassifiers();
  const choices = classifiers.map(({ name, current, versions, error }) => ({
    words: name,
    detail: error ?? `${count(versions.length, "version")}. Version ${current} is current.`,
  }));
  const none = !choices.length && h("p", {}, "There are none yet. Add examples, and press Publish.");
  const name = (await menu("Published classifiers", choices, none))?.words;
  if (!name) return;
  const { versions } = await getJson(routeOf(name));
  const chosen = (await menu(`Try a version of ${name}`, versions.toReversed().map(versionChoice)))?.version;
  if (chosen?.error) throw new Error(chosen.error);
  return chosen;
}

function versionChoice(version) {
  const when = new Date(version.created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return {
    version,
    words: `Version ${version.version}${version.current ? " (current)" : ""}`,
    detail: version.error ?? [when, `${sizeOf(version)}, model ${version.model}`, scoreOf(version)],
  };
}

/** Resolves to what the person wants to publish, as { name, addsTo }. `addsTo` is the version that is being tried. */
export async function askWhereToPublish({ trying }) {
  if (trying) {
    const title = titleOf(trying);
    const adding = { words: `Add your examples to ${title}`, detail: "The new version becomes the current one." };
    const chosen = await menu("Publish", [adding, { words: "Publish only your examples" }]);
    if (!chosen) return;
    if (chosen === adding) return { name: trying.classifier, addsTo: title };
  }
  const name = await ask("Publish your examples on this server", "Name", "Publish", {
    ...NAME,
    placeholder: "clothes",
  });
  if (!name) return;
  const old = (await listClassifiers()).find((each) => each.name === name);
  const warning = `Its callers get the new version at once. Version ${old?.current} stays, for a rollback.`;
  if (!old || (await confirm(`Publish a new version of ${name}?`, warning, "Publish"))) return { name };
}

export async function publish({ name, addsTo }, state) {
  const form = await supportForm(state, { withPile: !addsTo });
  if (addsTo) form.delete("model");
  const [method, route] = addsTo ? ["POST", `${routeOf(addsTo)}/examples`] : ["PUT", routeOf(name)];
  const version = await (await send(method, route, form)).json();
  const lines = [`Published ${titleOf(version)}, with ${sizeOf(version)}.`, `${scoreOf(version)}.`];
  if (version.previous)
    lines.push(`It replaces ${titleOf(version.previous)}: ${scoreOf(version.previous).toLowerCase()}.`);
  tell(lines.join("\n"), "publish");
}
