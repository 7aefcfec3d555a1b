import { useQuery, type UseQueryResult } from '@tanstack/react-query';
import type { FleetRow } from '#model';
import { useSession } from '../session/session.js';

/** Grows with the fleet: 5 s for a few clusters, 35 s for 10,000. */
function getRefetchIntervalMs(rows: FleetRow[] = []): number {
  return (rows.some(({ unread }) => unread) ? 1000 : 5000) + 3 * rows.length;
}

export function useFleet(): UseQueryResult<FleetRow[]> {
  const { hub } = useSession();
  return useQuery({
    queryKey: ['fleet'],
    queryFn: () => hub.getFleet(),
    refetchInterval: ({ state }) => getRefetchIntervalMs(state.data),
    structuralSharing: false,
  });
}
