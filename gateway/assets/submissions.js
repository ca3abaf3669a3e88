// Sends each form at most once, and handles the responses of all htmx requests.
//
// A form keeps its `request_id` until the server accepts it, so a retry is replayed instead of executed again.
import { CONNECTION_ERROR, createRequestId, delegateEvent, findElement, queueNotice, showNotice } from './dom.js';
import { commitDraft, getValues, hasEdits, saveDraft } from './drafts.js';

/** The same button is ignored for this long after its result appears, unless the user edits a field first. */
const REPEAT_INTERVAL_MS = 800;
/** Error reasons that a reload resolves. The draft restores the input afterwards. */
const RELOAD_REASONS = new Set(['VERSION_CONFLICT', 'REQUEST_ID_REUSED', 'STALE_CSRF_TOKEN', 'UNAUTHENTICATED']);

/** The last accepted submission's signature, and when its result appeared. */
let lastSubmission;

const isSubmission = (context) => context?.request.method === 'POST';
const getSignature = (form, submitter) => `${form.getAttribute('hx-post')} ${submitter?.textContent ?? ''}`;

function cancelEvent(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

function dropRepeatedSubmission(form, event) {
  // htmx leaves this class on until the next page loads if the response is a redirect.
  if (findElement('form.htmx-request')) return cancelEvent(event);
  if (lastSubmission?.signature !== getSignature(form, event.submitter) || Date.now() - lastSubmission.time >= REPEAT_INTERVAL_MS) return;
  lastSubmission.time = Date.now();
  cancelEvent(event);
  showNotice('Done already. The repeated press was ignored.');
}

/** Submits `editor`, and then `request` with the record version that this produced. A retry replays both. */
async function saveThenFetch(editor, url, request) {
  const response = await fetch(editor.getAttribute('hx-post'), { ...request, body: new URLSearchParams(new FormData(editor)) });
  if (!response.ok) return response;
  request.body.set('expected_version', response.headers.get('x-record-version'));
  return fetch(url, request);
}

function prepareSubmission(event) {
  const context = event.detail.ctx;
  if (!isSubmission(context)) return;
  const forms = [context.sourceElement];
  const editor = findElement('form.editor');
  if (context.request.submitter?.matches('[data-save-first]') && editor && hasEdits(editor)) {
    if (!editor.reportValidity()) return event.preventDefault();
    forms.push(editor);
    context.fetch = (url, request) => saveThenFetch(editor, url, request);
  }
  context.submittedValues = new Map(forms.map((form) => [form, getValues(form)]));
}

function acceptSubmission({ sourceElement, submittedValues, request, response, hx }) {
  for (const [form, values] of submittedValues) {
    form.elements.request_id.value = createRequestId();
    commitDraft(form, values);
  }
  lastSubmission = { signature: getSignature(sourceElement, request.submitter), time: Date.now() };
  if (!hx.redirect) return;
  sessionStorage.lastSignature = lastSubmission.signature;
  const notice = `${sourceElement.dataset.done ?? ''} ${decodeURIComponent(response.headers.get('x-side-effects') ?? '')}`.trim();
  if (notice) queueNotice(notice);
}

function handleError(context) {
  const reason = context.response.headers.get('x-error-reason');
  // Without a reason, the response is a proxy's.
  const message = reason ? context.text : CONNECTION_ERROR;
  if (!RELOAD_REASONS.has(reason)) return showNotice(message, true);
  if (isSubmission(context)) queueNotice(message, true);
  if (reason === 'REQUEST_ID_REUSED') {
    for (const form of context.submittedValues.keys()) {
      form.elements.request_id.value = createRequestId();
      saveDraft(form);
    }
  }
  context.keepIndicators = true;
  location.reload();
}

function handleResponse(event) {
  const context = event.detail.ctx;
  if (context.response.status >= 400) {
    // htmx would parse the plain-text message as HTML and swap it in.
    event.preventDefault();
    handleError(context);
  } else if (isSubmission(context)) {
    acceptSubmission(context);
  }
}

export function initializeSubmissions() {
  if (sessionStorage.lastSignature) lastSubmission = { signature: sessionStorage.lastSignature, time: Date.now() };
  sessionStorage.removeItem('lastSignature');
  for (const type of ['input', 'change']) document.addEventListener(type, () => (lastSubmission = undefined), { capture: true });

  // The second click of a double click can land on a different button of the next page.
  delegateEvent('click', 'form[hx-post] button:not([type=button])', (_, event) => event.detail > 1 && cancelEvent(event), { capture: true });
  delegateEvent('submit', 'form[hx-post]', dropRepeatedSubmission, { capture: true });
  document.addEventListener('htmx:config:request', prepareSubmission);
  document.addEventListener('htmx:after:request', handleResponse);
  document.addEventListener('htmx:error', ({ detail }) => isSubmission(detail.ctx) && showNotice(CONNECTION_ERROR, true));
  // A page from the back/forward cache has stale values, and may have a locked form.
  addEventListener('pageshow', ({ persisted }) => persisted && location.reload());
}
