for (const choice of document.querySelectorAll(".switch select")) {
  choice.onchange = () => {
    choice.closest(".switch").querySelectorAll("table").forEach((table, i) => {
      table.hidden = i !== choice.selectedIndex;
    });
  };
}

// A figure is in the file once, as its picture.
for (const link of document.querySelectorAll("a[download$='.svg']")) {
  link.href = link.closest("figure").querySelector("img").src;
}

for (const button of document.querySelectorAll("[data-copies]")) {
  button.onclick = async () => {
    const text = document.getElementById(button.dataset.copies);
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(text.innerText);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected: copy it with the keyboard";
    }
  };
}
