services:
  redis:
    image: redis:7-alpine
    # Redis holds the only copy of every run: each write reaches the disk before its reply, and no key is evicted.
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction --protected-mode no
    ports:
      - "127.0.0.1:6379:6379"
    volumes:
      - redis-data:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 2s
      timeout: 2s
      retries: 30
    restart: unless-stopped

volumes:
  redis-data:
