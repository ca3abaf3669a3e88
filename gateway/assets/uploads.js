// The drop zone and the upload queue.
//
// A signed-in user's files stay in IndexedDB until the server has answered, and any later dashboard page resumes them.
import { CONNECTION_ERROR, createButton, createElement, createRequestId, delegateEvent, findElement, userId } from './dom.js';

const STATUS_LABELS = { filed: 'Filed', review: 'Needs review', inbox: 'In the inbox', duplicate: 'Came before', reading: 'Being read' };
const OBJECT_STORE = 'uploads';

/** One promise chain per concurrent upload. Browsers allow six connections to a host, and the page needs some. */
const workers = [Promise.resolve(), Promise.resolve(), Promise.resolve()];
/** The uploads on this page that the server has not answered. */
const pendingUploads = new Set();
let databasePromise;

function openDatabase() {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open(`chancery-user-${userId}`);
    request.onupgradeneeded = () => request.result.createObjectStore(OBJECT_STORE, { keyPath: 'requestId' });
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/** Resolves to the result of `operation` after commit, or to undefined on a public page or if storage is unavailable or full. */
async function runTransaction(operation) {
  if (!userId) return;
  try {
    const transaction = (await (databasePromise ??= openDatabase())).transaction(OBJECT_STORE, 'readwrite');
    const request = operation(transaction.objectStore(OBJECT_STORE));
    transaction.commit();
    return await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: () => resolve(request.result), onabort: reject }));
  } catch (error) {
    console.warn('The upload queue cannot use IndexedDB.', error);
  }
}

function putFile(url, file, onProgress) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open('PUT', url);
    request.setRequestHeader('x-csrf', document.body.dataset.csrf ?? '-');
    request.upload.addEventListener('progress', (event) => onProgress?.(event.loaded / event.total));
    request.addEventListener('loadend', () => {
      const { status, responseText } = request;
      resolve({
        isOk: status === 200,
        isRetryable: [0, 401, 408, 429].includes(status) || status >= 500 || request.getResponseHeader('x-error-reason') === 'STALE_CSRF_TOKEN',
        text: (status !== 200 && responseText.startsWith('<') ? '' : responseText.replace(/^[A-Z_]+: /, '')) || CONNECTION_ERROR,
      });
    });
    request.send(file);
  });
}

async function removeUpload(upload) {
  await runTransaction((store) => store.delete(upload.requestId));
  pendingUploads.delete(upload);
}

function scheduleUpload(upload, row) {
  const progress = createElement('progress');
  const renderRow = (...children) => row.replaceChildren(createElement('span', {}, upload.file.name), ...children);
  renderRow(progress);
  const sendUpload = async () => {
    const { isOk, isRetryable, text } = await putFile(upload.url, upload.file, (fraction) => (progress.value = fraction));
    // A client who uploads through a link is not told how the document was filed.
    const status = isOk && userId ? JSON.parse(text).status : 'ok';
    const badge = createElement('span', { className: `badge ${isOk ? status : 'denied'}` }, isOk ? (STATUS_LABELS[status] ?? 'Arrived') : text);
    if (isRetryable) {
      const cancelUpload = () => removeUpload(upload).then(() => row.remove());
      renderRow(createElement('span', { className: 'row' }, badge, createButton('Retry', () => scheduleUpload(upload, row)), createButton('Cancel', cancelUpload)));
    } else {
      await removeUpload(upload);
      renderRow(badge);
    }
    if (!findElement('.uploads progress')) document.body.dispatchEvent(new Event('uploaded'));
  };
  workers.push(workers.shift().then(sendUpload).catch(reportError));
}

function enqueueUpload(upload, list) {
  pendingUploads.add(upload);
  scheduleUpload(upload, list.appendChild(createElement('li')));
}

function uploadFile(zone, file) {
  const [requestId, url] = [createRequestId(), new URL(zone.dataset.upload || location.pathname, location.href)];
  url.searchParams.set('filename', file.name);
  if (userId) url.searchParams.set('request_id', requestId);
  const record = { requestId, url: url.href, file };
  const upload = { ...record, isPersisted: false };
  runTransaction((store) => store.put(record)).then((key) => (upload.isPersisted = key !== undefined));
  enqueueUpload(upload, findElement('main .uploads'));
}

async function importClientList(file, query = '') {
  const { isOk, isRetryable, text } = await putFile(location.pathname + query, file);
  const preview = findElement('#preview');
  if (isOk) preview.innerHTML = text;
  else {
    const retryButton = createButton(isRetryable ? 'Retry' : 'Preview again', () => importClientList(file, isRetryable ? query : ''));
    preview.replaceChildren(createElement('p', { className: 'callout bad lines spread' }, text, retryButton));
  }
  const applyButton = findElement('#apply', preview);
  applyButton?.addEventListener('click', () => importClientList(file, applyButton.dataset.query), { once: true });
}

function initializeDropZone(zone) {
  const acceptFiles = (files) => ('import' in zone.dataset ? importClientList(files[0]) : files.forEach((file) => uploadFile(zone, file)));
  findElement('input', zone).addEventListener('change', ({ target }) => {
    acceptFiles([...target.files]);
    target.value = '';
  });
  for (const type of ['dragover', 'dragleave', 'drop']) {
    addEventListener(type, (event) => {
      event.preventDefault();
      zone.classList.toggle('over', type === 'dragover');
      if (type === 'drop' && event.dataTransfer.files.length) acceptFiles([...event.dataTransfer.files]);
    });
  }
}

/** Asks for confirmation before unloading, unless the next page will resume every pending upload. */
function guardPendingUploads() {
  let isDashboardNavigation = false;
  globalThis.navigation?.addEventListener('navigate', ({ destination, downloadRequest }) => {
    isDashboardNavigation = downloadRequest === null && !destination.sameDocument && destination.url.startsWith(`${location.origin}/dashboard`) && !destination.url.endsWith('/sign-out');
  });
  addEventListener('beforeunload', (event) => {
    if ([...pendingUploads].some(({ isPersisted }) => !isPersisted || !isDashboardNavigation)) event.preventDefault();
    isDashboardNavigation = false;
  });
}

export async function initializeUploads() {
  delegateEvent('click', '#resumed-uploads [data-hide]', () => (findElement('#resumed-uploads').hidden = true));
  const zone = findElement('.drop');
  if (zone) initializeDropZone(zone);
  guardPendingUploads();
  for (const record of (await runTransaction((store) => store.getAll())) ?? []) {
    enqueueUpload({ ...record, isPersisted: true }, findElement('#resumed-uploads .uploads'));
  }
}
