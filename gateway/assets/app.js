// Entry point: dialogs, keyboard shortcuts, the theme and the document viewer.
import { delegateEvent, findElement, showQueuedNotice, userId } from './dom.js';
import { initializeDrafts } from './drafts.js';
import { initializeSubmissions } from './submissions.js';
import { initializeUploads } from './uploads.js';

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
delegateEvent('click', '[data-theme-switch]', () => {
  const isDark = (localStorage.theme ?? (matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light')) === 'dark';
  localStorage.theme = document.documentElement.dataset.theme = isDark ? 'light' : 'dark';
});

document.addEventListener('htmx:after:swap', ({ detail }) => {
  const { target } = detail.ctx;
  if (target.id === 'shown') {
    findElement('dialog[open]')?.close();
    target.closest('dialog').showModal();
  }
  if (findElement('#events tr:not([hidden])')) findElement('#no-events')?.remove();
});
findElement('#shown')?.closest('dialog').addEventListener('close', () => location.reload());

delegateEvent('click', '[data-open]', (button) => findElement(button.dataset.open).showModal());
delegateEvent('click', '[data-close]', (button) => button.closest('dialog').close());
delegateEvent('click', '[data-copy]', async (button) => {
  const source = findElement('textarea, input', button.closest('.copy'));
  source.select();
  await navigator.clipboard?.writeText(source.value);
  button.textContent = 'Copied';
});
// Registered before the draft listeners, which must see the updated checkboxes.
delegateEvent('change', '[data-all]', (master) => {
  for (const checkbox of master.closest('table').querySelectorAll('td [type=checkbox]')) checkbox.checked = master.checked;
});

// Scrolls each navigation list so that its current entry is centered.
for (const entry of document.querySelectorAll('nav > [aria-current]')) {
  const list = entry.parentElement;
  const [inner, outer] = [entry, list].map((element) => element.getBoundingClientRect());
  list.scrollBy(inner.x - outer.x - (outer.width - inner.width) / 2, inner.y - outer.y - (outer.height - inner.height) / 2);
}

// Highlights a field together with its bounding box on the page image.
for (const type of ['focusin', 'mouseover']) {
  delegateEvent(type, '[data-field]', ({ dataset }) => {
    for (const other of document.querySelectorAll('[data-field]')) other.classList.toggle('lit', other.dataset.field === dataset.field);
  });
}
// Falls back to the page's text if its image fails to load.
const pageImage = findElement('.sheet img');
const showPageText = () => {
  findElement('.sheet').remove();
  findElement('.page-text').open = true;
};
if (pageImage?.complete && !pageImage.naturalWidth) showPageText();
else pageImage?.addEventListener('error', showPageText);

document.addEventListener('keydown', (event) => {
  const isTyping = event.target.matches('input:not([type=checkbox]), textarea, select');
  if (event.key === 'Escape' && isTyping) event.target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || event.repeat || findElement('dialog[open]')) return;
  const target = findElement(`[data-key="${CSS.escape(event.key)}"]`);
  if (!target) return;
  event.preventDefault();
  if (target.matches('input, textarea')) target.focus();
  else target.click();
});

if (userId) {
  initializeDrafts();
  initializeSubmissions();
  showQueuedNotice();
  // A deferred htmx initializes in a later task. Until then, a form would be submitted natively.
  htmx.initialize();
}
delegateEvent('change', '.filters select, .filters [type=checkbox], [data-submit]', (field) => field.form.requestSubmit());
initializeUploads();
