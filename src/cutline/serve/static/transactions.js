// Promises for IndexedDB's requests and transactions.

export const awaitRequest = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/**
 * Call `operation(objectStores, transaction)` in one transaction over all object stores, and return its result after
 * the commit. A quota error arrives only at the commit, after every request has succeeded.
 */
export async function runTransaction(database, mode, operation) {
  const names = [...database.objectStoreNames];
  const transaction = database.transaction(names, mode);
  const objectStores = Object.fromEntries(names.map((name) => [name, transaction.objectStore(name)]));
  const committed = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error ?? new Error("The transaction was aborted."));
  });
  const [result] = await Promise.all([operation(objectStores, transaction), committed]);
  return result;
}
