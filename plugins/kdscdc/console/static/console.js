// Airflow's UI shows the console in a frame of its own origin.
const host = window.parent;
const root = new URL("..", document.currentScript.src).href;

function followTheme() {
  const theme = ["dark", "light"].find((name) => host.document.documentElement.classList.contains(name));
  document.documentElement.style.colorScheme = theme ?? localStorage.getItem("theme")?.match(/^(dark|light)$/)?.[0] ?? "";
}

// A browser forgets a frame's own history once Airflow removes the frame. So the frame makes none: each of its pages is
// an entry of Airflow's, under the address that Airflow gives a frame's page. After Back, Airflow shows that page.
function keepHistoryInHost() {
  const inHost = (address) => new URL("../plugin/kdscdc", root).pathname + address.slice(location.origin.length);

  function visit(address) {
    if (address.split("#")[0] === location.href.split("#")[0]) return location.reload();
    host.history.replaceState(host.history.state, "", inHost(location.href));
    host.history.pushState(host.history.state, "", inHost(address));
    location.replace(address);
  }

  document.addEventListener("submit", (event) => {
    event.preventDefault();
    visit(`${event.target.action}?${new URLSearchParams(new FormData(event.target))}`);
  });

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link) return;
    event.preventDefault();
    const isOurs = link.href.startsWith(root);
    const inNewTab = event.ctrlKey || event.metaKey || event.shiftKey;
    if (isOurs && !inNewTab) return visit(link.href);
    // The frame may neither leave itself nor open a tab, so Airflow's document follows the link.
    const twin = host.document.createElement("a");
    twin.href = isOurs ? inHost(link.href) : link.href;
    twin.target = inNewTab ? "_blank" : "_self";
    twin.click();
  });
}

followTheme();
new MutationObserver(followTheme).observe(host.document.documentElement, { attributeFilter: ["class"] });
if (host !== window) keepHistoryInHost();
