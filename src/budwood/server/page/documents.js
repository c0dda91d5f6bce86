// A collection's documents. Each control keeps the collection that it was made for.

import { call, get } from "./api.js";
import { openDocument } from "./citations.js";
import { confirmed, openDialog } from "./dialogs.js";
import { byId, checkbox, el, icon } from "./dom.js";
import { isBeingAdded, startJob } from "./jobs.js";
import { Listing } from "./listing.js";
import { acting, button, iconButton, reporting } from "./notices.js";
import { preferences, tell } from "./state.js";
import { documentName, some } from "./words.js";

const root = byId("documents");
const listing = new Listing(root);

export function showDocuments() {
  const { collection } = preferences.settings;
  const add = reporting((files) => upload([...files], collection));
  byId("upload").onclick = () => byId("files").click();
  byId("files").onchange = ({ target }) => {
    add(target.files);
    target.value = "";
  };
  root.ondragover =
    root.ondragleave =
    root.ondrop =
      (event) => {
        if (!event.dataTransfer.types.includes("Files")) return;
        event.preventDefault();
        root.classList.toggle("dropping", event.type === "dragover");
        if (event.type === "drop") add(event.dataTransfer.files);
      };
  acting(byId("warm"), () => startJob("api/documents/warm", { collection }));
  return listing.show({
    path: "api/documents",
    query: { collection },
    items: (documents) => documents.map((one) => item(one, collection)),
    heading: (total) => `${some(total, "document")} in “${collection}”`,
    empty: "No documents are here yet.",
  });
}

function item({ path, pages, characters }, collection) {
  const name = documentName(path);

  async function remove() {
    const text = `${name} will be gone from “${collection}”. Your own file stays as it is.`;
    const work = () => call("DELETE", "api/documents", { query: { collection, path } });
    if (!(await confirmed("Remove the document?", text, "Remove", work))) return;
    tell("knowledge");
    root.querySelector("h1").focus();
  }

  return el(
    "li.card.row.document",
    {},
    icon("file"),
    el(
      "div.grow",
      {},
      el("p", {}, name),
      el("p.quiet", {}, `${some(pages, "page")}, ${some(characters, "character")}`),
    ),
    iconButton("eye", `Open ${name}`, () => openDocument(collection, path)),
    iconButton("bin", `Remove ${name}`, remove),
  );
}

// Only the user's choice replaces a document. If one appears after the check, both are kept.
async function upload(files, collection) {
  const faults = [];
  let forAll = null;
  for (const [at, file] of files.entries()) {
    try {
      let choice = "both";
      if (isBeingAdded(collection, file.name) || (await isThere(collection, file.name))) {
        const asked = forAll ?? (await askAboutClash(file.name, collection, at + 1 < files.length));
        if (asked.isForAll) forAll = asked;
        choice = asked.choice;
      }
      if (choice)
        await startJob(
          "api/documents",
          { collection, name: file.name, replace: choice === "replace" },
          file,
        );
    } catch (error) {
      faults.push(`${file.name} was not added. ${error.message}`);
    }
  }
  if (faults.length) throw new Error(faults.join("\n"));
}

async function isThere(collection, name) {
  const path = `upload:${name}`;
  return (await get("api/documents", { collection, containing: path, limit: 1000 })).data.some(
    (one) => one.path === path,
  );
}

async function askAboutClash(name, collection, hasMore) {
  const [forAll, forAllChoice] = checkbox("Do the same with the other files", false);
  const content = [
    el("p", {}, `“${collection}” has a document called ${name}.`),
    hasMore && forAllChoice,
  ];
  const more = button("Replace it", () => finish("replace"));
  const options = { submit: ["Keep both", () => "both"], more, close: "Skip this file" };
  const { closed, finish } = openDialog("This name is taken", content, options);
  return { choice: await closed, isForAll: forAll.checked };
}
