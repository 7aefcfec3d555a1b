import { expect, test, vi } from 'vitest';
import { ApiError, retryOnConflict } from '#kube';

test('repeats the operation after a 409, and returns its result', async () => {
  const operation = vi.fn().mockRejectedValueOnce(new ApiError(409, {})).mockResolvedValue('updated');
  expect(await retryOnConflict(operation, { maxAttempts: 3 })).toBe('updated');
  expect(operation.mock.calls).toEqual([[1], [2]]);
});

test.for([
  { status: 409, statuses: undefined, attemptCount: 3 },
  { status: 404, statuses: undefined, attemptCount: 1 },
  { status: 404, statuses: [404, 409], attemptCount: 3 },
])(
  'rethrows a $status after $attemptCount attempts when statuses is $statuses',
  async ({ status, statuses, attemptCount }) => {
    const error = new ApiError(status, {});
    const operation = vi.fn().mockRejectedValue(error);
    await expect(retryOnConflict(operation, { maxAttempts: 3, statuses })).rejects.toBe(error);
    expect(operation).toHaveBeenCalledTimes(attemptCount);
  },
);
